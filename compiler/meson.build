includes += include_directories('include')

has_xbyak = cpp.has_header(
  'xbyak/xbyak.h',
  required: get_option('xbyak').require(
    host_machine.cpu_family() == 'x86_64',
    error_message: 'Xbyak makes code for x86-64 alone',
  ),
)

xbyak_macros = has_xbyak ? ['-DXTAPE_HAS_XBYAK'] : []

# A long trace spends its first call here, and each later one in the interpreter.
layers += static_library(
  'loops',
  files(
    'src/backends/code.cpp',
    'src/backends/interpreter.cpp',
    'src/backends/kernel.cpp',
    'src/backends/registers.cpp',
    'src/backends/x86.cpp',
    'src/loops/contract.cpp',
    'src/loops/evaluate.cpp',
    'src/loops/fold.cpp',
    'src/loops/formulas.cpp',
    'src/loops/group.cpp',
    'src/loops/number_values.cpp',
    'src/loops/print.cpp',
    'src/loops/prune.cpp',
    'src/loops/verify.cpp',
    'src/loops/zero_tests.cpp',
  ),
  cpp_args: library_args + ['-fno-math-errno'] + xbyak_macros,
  override_options: at_most_o2,
  include_directories: includes,
  build_by_default: false,
)

layers += static_library(
  'programs',
  files(
    'src/arrays/executable.cpp',
    'src/arrays/fusion.cpp',
    'src/arrays/lower.cpp',
    'src/arrays/schedule.cpp',
    'src/arrays/tiles.cpp',
    'src/program/block.cpp',
    'src/program/merge.cpp',
    'src/program/program.cpp',
    'src/program/prune.cpp',
    'src/trace/cache.cpp',
    'src/trace/trace.cpp',
    'src/trace/traced_ids.cpp',
  ),
  kwargs: upper_layer + {'override_options': at_most_o2},
  include_directories: includes,
)

layers += static_library(
  'compiler',
  files(
    'src/program/batch.cpp',
    'src/program/outline.cpp',
    'src/program/print.cpp',
    'src/program/verify.cpp',
    'src/trace/closed_function.cpp',
    'src/trace/vmap.cpp',
  ),
  kwargs: upper_layer,
  include_directories: includes,
)
