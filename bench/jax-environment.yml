# JAX needs other versions of its libraries than libtorch does, and so has an environment of its own.
name: xtape-jax
channels:
  - conda-forge
  - nodefaults
dependencies:
  - jax
  - jaxlib=*=cpu*
