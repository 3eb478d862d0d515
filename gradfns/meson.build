includes += include_directories('include')

