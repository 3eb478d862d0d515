# What the linter and the install check need beyond ../environment.yml.
name: xtape-checks
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22.1
  - clangxx=22.1.0
  - llvm-openmp
  - cmake
  - ruff
  - mypy
