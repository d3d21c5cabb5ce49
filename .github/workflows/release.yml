# For a tag such as v0.2.0, makes a draft release that has the wheels and archives. Nothing goes to a package registry.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # Each platform builds its own files, because the binary must run to write its completions and man pages.
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: astral-sh/setup-uv@v6
        with:
          enable-cache: false
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: .ci/build-release dist
      - name: Check that the wheel has the tag's version, and that its jail holds
        run: |
          wheel=$(echo dist/*.whl)
          test "$(uvx --from "$wheel" anvil --version)" = "anvil ${GITHUB_REF_NAME#v}"
          uvx --from "$wheel" anvil verify
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/
          if-no-files-found: error

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum --check ./*.sha256
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
