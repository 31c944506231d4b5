# Builds the wheels for a tag such as v0.2.0, tries them, and attaches them to a draft release.
# This has been checked by actionlint, and has NEVER BEEN RUN. Nor has the wheel for ARM been built.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # Three packages come from Debian 12.
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: ./run wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: build/steelyard-*.whl
          if-no-files-found: error

  try:
    needs: build
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        python: ["3.10", "3.x"]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
      - run: pip install ./steelyard-*.whl
      - if: github.ref_type == 'tag'
        run: test "$(steelyard --version)" = "steelyard ${GITHUB_REF_NAME#v}"
      - run: steelyard example toy && steelyard fit toy.toml
      - shell: python
        run: |
          import steelyard as sy
          with sy.connect() as server:
              assert server.model("toy.toml").fit().ok

  publish:
    if: github.ref_type == 'tag'
    needs: try
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag ./steelyard-*.whl
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
