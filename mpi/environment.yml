# What the MPI part needs beyond ../environment.yml.
name: xtape-mpi
channels:
  - conda-forge
  - nodefaults
dependencies:
  - mpich=4
