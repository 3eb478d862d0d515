includes += include_directories('include')

layers += static_library(
  'sweeps',
  files(
    'src/sweep/adjoints.cpp',
    'src/sweep/flat.cpp',
    'src/sweep/forward.cpp',
    'src/sweep/in_place.cpp',
    'src/sweep/linearisation.cpp',
    'src/sweep/plan.cpp',
    'src/sweep/pointwise.cpp',
    'src/sweep/recorded.cpp',
    'src/sweep/reverse.cpp',
    'src/tape.cpp',
  ),
  kwargs: layer,
  include_directories: includes,
  override_options: at_most_o2,
)

layers += static_library(
  'programs',
  files(
    'src/program/compile.cpp',
    'src/program/executable.cpp',
    'src/program/fusion.cpp',
    'src/program/lower.cpp',
    'src/program/passes.cpp',
    'src/program/program.cpp',
    'src/program/schedule.cpp',
    'src/program/trace.cpp',
  ),
  kwargs: layer,
  include_directories: includes,
  override_options: at_most_o2,
)

layers += static_library(
  'engine',
  files(
    'src/checker/checker.cpp',
    'src/checker/closeness.cpp',
    'src/checker/comparison.cpp',
    'src/checker/culprit.cpp',
    'src/checker/differences.cpp',
    'src/checker/patterns.cpp',
    'src/checker/problem.cpp',
    'src/checker/projections.cpp',
    'src/checker/report.cpp',
    'src/derivatives/checkpoint.cpp',
    'src/derivatives/derivatives.cpp',
    'src/derivatives/matrix_function.cpp',
    'src/flattening.cpp',
    'src/program/closed_function.cpp',
    'src/program/replay.cpp',
    'src/program/vmap.cpp',
    'src/sweep/dense_vjp.cpp',
    'src/tools/anomaly.cpp',
    'src/tools/call_site.cpp',
    'src/tools/dot.cpp',
    'src/tools/profiler.cpp',
  ),
  kwargs: layer,
  include_directories: includes,
  override_options: unoptimised,
  dependencies: json,
)
