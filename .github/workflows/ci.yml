name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: make setup
      - run: make lint
      - run: make test
      - name: The tests that need namespaces
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install -y strace
          sudo .venv/bin/python -m pytest -p no:cacheprovider -k "loopback_alone or full_disk"
      - run: make demo
      - run: make check-install
