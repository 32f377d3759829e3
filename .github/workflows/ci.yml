name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: Swatinem/rust-cache@v2
      # As root, so that the scenarios with an unprivileged SSH user run too.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" bash .ci/run
      - run: sudo chown -R "$USER" target ~/.cargo

  # The tests need Linux, but the other systems' code must at least compile.
  compile:
    strategy:
      matrix:
        runner: [macos-15, windows-2022]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - if: runner.os == 'Windows'
        uses: ilammy/setup-nasm@v1
      - run: cargo check --locked
