executable('conformance', 'conformance/arguments.cpp','conformance/main.cpp','conformance/ops.cpp', dependencies: [xtape_dep, json], override_options: ['optimization=0'])
