# Tests spend their time in the library, so their own code is compiled for speed of compilation.
quick = ['optimization=0']
root = meson.project_source_root()
shared = root / '../shared'
python = find_program('python3')
needs_shared = find_program('needs-shared')

op_table = static_library(
  'op_table',
  'support/array_rows.cpp',
  'support/math_rows.cpp',
  'support/op_table.cpp',
  'support/sparse_and_linalg_rows.cpp',
  dependencies: xtape_dep,
  override_options: quick,
  build_by_default: false,
)
totals = static_library(
  'totals',
  'support/totals.cpp',
  dependencies: catch2,
  override_options: quick,
  build_by_default: false,
)

programs = {
  'kernels': ['accuracy', 'arrays'],
  'tape': ['tensor', 'registry', 'xtensor'],
  'gradfns': ['edge_cases', 'op_properties', 'sparse', 'writes'],
  'engine': ['checker', 'checkpoint', 'derivatives', 'mutations', 'solvers', 'sweep', 'tools'],
  'trust': ['allocation', 'hostile'],
  'threads': ['sharing'],
}
foreach folder, names : programs
  sources = []
  foreach name : names
    sources += folder / name + '.cpp'
  endforeach
  program = executable(
    folder + '_tests',
    sources,
    # DetectAnomaly's test needs line numbers.
    cpp_args: ['-g1', '-DXTAPE_SOURCE_ROOT="@0@"'.format(root)],
    dependencies: [xtape_dep, catch2, json],
    link_with: op_table,
    link_whole: totals,
    override_options: quick,
    build_by_default: false,
  )
  test(folder, program, suite: ['library', folder], timeout: 900)
endforeach

conformance = executable(
  'conformance',
  'conformance/arguments.cpp',
  'conformance/main.cpp',
  'conformance/ops.cpp',
  dependencies: [xtape_dep, json],
  override_options: quick,
  build_by_default: false,
)
test(
  'conformance',
  needs_shared,
  args: [shared / 'conformance', 'jsonl', conformance],
  suite: 'library',
  timeout: 300,
)

fuzz = executable(
  'fuzz',
  'trust/fuzz.cpp',
  'trust/program.cpp',
  dependencies: xtape_dep,
  link_with: op_table,
  override_options: ['optimization=1'],
  build_by_default: false,
)
test('fuzz', fuzz, args: ['3000'], suite: 'library', timeout: 900)

subdir('docs')
if mpi.found()
  subdir('mpi')
endif
