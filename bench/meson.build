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
  # For each peer: its source, its libraries and its macros.
  foreach name, row : {
    'cppad': ['cppad', ['cppad_lib'], []],
    'cppad_replay': ['cppad', ['cppad_lib'], ['-DREPLAYS']],
    'libtorch': ['libtorch', ['torch_cpu', 'c10'], []],
  }
    dependencies = [google_benchmark]
    foreach library : row[1]
      dependencies += cpp.find_library(library, dirs: peers / 'lib')
    endforeach
    executable(
      name + '_worker',
      'workers' / row[0] + '.cpp',
      cpp_args: peer_headers + row[2] + ['-DNDEBUG'],
      dependencies: dependencies,
    )
  endforeach
endif
