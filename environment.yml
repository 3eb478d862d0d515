# What xtape and its tests need. `./run` creates this environment when the system falls short.
name: xtape
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - meson
  - ninja
  - pkg-config
  - ccache
  - xtensor=0.27
  - xsimd=13.2
  - openblas
  - catch2=3
  - nlohmann_json
  - benchmark
  - clang-tools=22.1
  - clangxx=22.1.0
  - llvm-openmp
  - cmake
  - ruff
  - mypy
