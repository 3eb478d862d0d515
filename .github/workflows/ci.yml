name: CI
on: [push, pull_request]

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      # The recorded cases and the NIST data are not part of this repository. With CI unset, the
      # tests that need them are skipped where ../shared is missing.
      - run: env -u CI .ci/run
        shell: bash -el {0}
