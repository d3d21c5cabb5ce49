name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup toolchain install stable --profile default && rustup default stable
      - name: Everything, as root, which the tests need to set up each kind of host
        if: runner.os == 'Linux'
        run: |
          chmod o+x "$HOME"
          sudo git config --system --add safe.directory '*'
          sudo env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" .ci/run
      - name: The tests that are not about Linux
        if: runner.os == 'macOS'
        run: cargo test --release --locked
