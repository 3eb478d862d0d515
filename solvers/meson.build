includes += include_directories('include')

layers += static_library(
  'solvers',
  files(
    'src/lbfgs.cpp',
    'src/least_squares.cpp',
    'src/monitor.cpp',
    'src/optimizers.cpp',
    'src/roots.cpp',
  ),
  kwargs: layer,
  include_directories: includes,
  override_options: unoptimised,
)
