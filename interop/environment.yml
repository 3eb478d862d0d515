# What `minimize_constrained` needs beyond ../environment.yml.
name: xtape-ipopt
channels:
  - conda-forge
  - nodefaults
dependencies:
  - ipopt=3.14
