includes += include_directories('include')

# The last of each row are the compiler's flags.
instruction_sets = {
  'x86_64': [
    ['sse2', 'kSse2Table', 'xsimd::sse2', []],
    ['avx2', 'kAvx2Table', 'xsimd::fma3<xsimd::avx2>', ['-mavx2', '-mfma']],
    [
      'avx512',
      'kAvx512Table',
      'xsimd::avx512bw',
      ['-mavx512f', '-mavx512cd', '-mavx512dq', '-mavx512bw', '-mfma'],
    ],
  ],
  'aarch64': [['neon', 'kNeonTable', 'xsimd::neon64', []]],
}

# Checks on every temporary of the flattened loops take a quarter of an hour to compile.
# A sanitizer still checks what they load and store.
lighter_checks = []
if 'address' in get_option('b_sanitize') or 'undefined' in get_option('b_sanitize')
  lighter_checks = ['-fno-sanitize=undefined', '-fno-sanitize-address-use-after-scope']
endif

simd_layers = []
foreach row : instruction_sets[host_machine.cpu_family()]
  simd_layers += static_library(
    'simd_' + row[0],
    'src/simd/loops.cpp',
    cpp_args: library_args + lighter_checks + row[3] + [
      '-DXTAPE_SIMD_NAME="@0@"'.format(row[0]),
      '-DXTAPE_SIMD_TABLE=' + row[1],
      '-DXTAPE_SIMD_ARCH=' + row[2],
    ],
    include_directories: includes,
    dependencies: xsimd,
    # Unoptimised, it would export inline functions, and the linker might keep the AVX-512 ones.
    override_options: ['optimization=2', 'debug=false', 'b_ndebug=true'],
    build_by_default: false,
  )
endforeach

layers += static_library(
  'kernels',
  files(
    'src/array.cpp',
    'src/copy.cpp',
    'src/dtype.cpp',
    'src/errors.cpp',
    'src/lapack.cpp',
    'src/logic.cpp',
    'src/map.cpp',
    'src/matmul.cpp',
    'src/parallel.cpp',
    'src/plain_rules.cpp',
    'src/pool.cpp',
    'src/print.cpp',
    'src/reduce.cpp',
    'src/rows.cpp',
    'src/scalar_math.cpp',
    'src/scan.cpp',
    'src/shape.cpp',
    'src/simd/dispatch.cpp',
    'src/sparse.cpp',
    'src/views.cpp',
    'src/walk.cpp',
  ),
  cpp_args: library_args,
  include_directories: includes,
  dependencies: [xtensor, openblas, openmp],
  build_by_default: false,
)
layers += simd_layers
