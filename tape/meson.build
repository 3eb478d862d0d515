includes += include_directories('include')

layers += static_library(
  'tape',
  files(
    'src/arena.cpp',
    'src/call.cpp',
    'src/ids.cpp',
    'src/registry.cpp',
    'src/scope.cpp',
    'src/session.cpp',
    'src/tensor.cpp',
    'src/unrecorded.cpp',
    'src/user_closure.cpp',
  ),
  kwargs: layer,
  override_options: at_most_o2,
  include_directories: includes,
)
