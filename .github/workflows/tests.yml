name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  core:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.10", "3.13"]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - name: Install an OpenMP runtime, and allow mount namespaces
        if: runner.os == 'Linux'
        run: |
          scripts/apt-install.sh libomp5
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install an OpenMP runtime, which a test loads twice to provoke "OMP Error 15"
        if: runner.os == 'macOS'
        run: brew install libomp
      - run: python -m pip install -e ".[sb3,supersuit]" hypothesis pytest pytest-timeout pytest-xdist
      - run: python -m pytest -q -n 2 --layouts=all tests/faults tests/contract

  everything:
    name: lint and all tests
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # the releases' tests come from the history
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: scripts/apt-install.sh libomp5
      - run: make test docs test-releases
