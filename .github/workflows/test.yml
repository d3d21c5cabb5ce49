name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, script: .ci/run }
          - { runner: ubuntu-24.04, script: .ci/full }
          - { runner: ubuntu-24.04-arm, script: .ci/run }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
        if: matrix.script == '.ci/full'
        with:
          init-shell: none
      - run: rustup toolchain install stable --profile default && rustup default stable
      - name: Verify the jail as an ordinary user
        if: matrix.script == '.ci/run'
        run: cargo run --locked -- verify && cargo run --locked -- stop
      # The tests need root to simulate each kind of host.
      - name: Run ${{ matrix.script }} as root
        run: |
          chmod o+x "$HOME"
          sudo git config --system --add safe.directory '*'
          sudo env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" ${{ matrix.script }}

  macos:
    runs-on: macos-15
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
      - name: Verify the jail
        run: cargo run --locked -- verify && cargo run --locked -- stop
      - name: Run the tests that are not specific to Linux
        run: |
          cargo test --locked
          cargo test --locked --test anvil -- --ignored
