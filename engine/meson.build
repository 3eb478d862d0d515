includes += include_directories('include')

layers += static_library(
  'sweeps',
  files(
    'src/sweep/adjoints.cpp',
    'src/sweep/in_place.cpp',
    'src/sweep/plan.cpp',
    'src/sweep/pointwise.cpp',
    'src/sweep/recorded.cpp',
    'src/sweep/sweep.cpp',
    'src/tape.cpp',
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
    'src/derivatives/implicit.cpp',
    'src/solvers/lbfgs.cpp',
    'src/solvers/least_squares.cpp',
    'src/solvers/monitor.cpp',
    'src/solvers/optimizers.cpp',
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
