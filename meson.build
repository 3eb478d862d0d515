project(
  'xtape',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.3',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'b_ndebug=if-release', 'warning_level=3'],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(['-Wshadow', '-Wconversion', '-Wno-sign-conversion'], language: 'cpp')

xtensor = dependency('xtensor', version: '>=0.27', method: 'pkg-config', include_type: 'system')
xsimd = dependency('xsimd', version: '>=13.2', method: 'pkg-config', include_type: 'system')
openblas = dependency('openblas', method: 'pkg-config', include_type: 'system')
json = dependency('nlohmann_json', method: 'pkg-config', include_type: 'system')
openmp = dependency('openmp')
threads = dependency('threads')

# An op's cost is a few dozen nanoseconds, so calls and thread-local reads must be direct.
library_args = cpp.get_supported_arguments(
  '-fno-semantic-interposition',
  '-ftls-model=initial-exec',
  '-ffp-contract=off',
)

# Each layer sees the headers of those before it, and no others.
includes = []
layers = []
subdir('kernels')
subdir('tape')
subdir('gradfns')
subdir('engine')

# OpenBLAS may lie outside the loader's path, as in a conda environment.
blas_folder = openblas.get_variable('libdir')

objects = []
foreach layer : layers
  objects += layer.extract_all_objects(recursive: false)
endforeach

libxtape = library(
  'xtape',
  objects: objects,
  include_directories: includes,
  link_language: 'cpp',
  dependencies: [openblas, openmp, threads],
  link_args: cpp.get_supported_link_arguments('-Wl,-Bsymbolic-functions'),
  # Ops register themselves, so a static library must be linked whole.
  prelink: true,
  version: meson.project_version(),
  install: true,
  install_rpath: blas_folder,
)

xtape_dep = declare_dependency(
  link_with: libxtape,
  include_directories: includes,
  dependencies: [xtensor, threads],
)
meson.override_dependency('xtape', xtape_dep)

subdir('mpi')
subdir('packaging')

if not meson.is_subproject()
  catch2 = dependency(
    'catch2-with-main',
    version: '>=3',
    method: 'pkg-config',
    include_type: 'system',
    required: get_option('tests'),
  )
  if catch2.found() or get_option('benchmarks')
    google_benchmark = dependency('benchmark', method: 'pkg-config', include_type: 'system')
  endif
  if catch2.found()
    subdir('tests')
  endif
  if get_option('benchmarks')
    subdir('bench')
  endif
endif
