executable('xtape_worker', 'workers/xtape.cpp', 'workers/xtape_families.cpp', dependencies: [xtape_dep, google_benchmark])

# The baselines get every advantage that this processor offers.
native = cpp.get_supported_arguments('-march=native')
executable('hand_worker', 'workers/hand.cpp', cpp_args: native, dependencies: [google_benchmark, xsimd])
executable(
  'xtensor_worker',
  'workers/xtensor.cpp',
  cpp_args: native + ['-DXTENSOR_USE_XSIMD'],
  dependencies: [google_benchmark, xtensor, xsimd],
)

peers = get_option('peers')
if peers != ''
  peer_headers = []
  foreach folder : ['include', 'include/torch/csrc/api/include']
    peer_headers += '-idirafter' + peers / folder
  endforeach
  foreach name, libraries : {'cppad': ['cppad_lib'], 'libtorch': ['torch_cpu', 'c10']}
    dependencies = [google_benchmark]
    foreach library : libraries
      dependencies += cpp.find_library(library, dirs: peers / 'lib')
    endforeach
    executable(
      name + '_worker',
      'workers' / name + '.cpp',
      cpp_args: peer_headers + ['-DNDEBUG'],
      dependencies: dependencies,
    )
  endforeach
endif
