name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /home/runner/.local/bin/micromamba
      - run: bash .ci/run

  metal:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make .venv/installed-mlx-cpu
      - name: Hold Metal to the C decoder, and fail if it is absent
        run: .venv/bin/geex doctor --json | tee /dev/stderr | jq --exit-status .backends.metal.passed
      - run: .venv/bin/pytest --gpu metal -m "not slow and not editors"
