# The linters and the tests, on both architectures and with each supported toolchain.
name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  debian:
    name: ${{ matrix.command }} (Debian ${{ matrix.debian }}, ${{ matrix.cxx }}, ${{ matrix.runner }})
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: ubuntu-24.04, debian: 12, cc: cc, cxx: c++, command: lint}
          - {runner: ubuntu-24.04, debian: 12, cc: cc, cxx: c++, command: test --all}
          - {runner: ubuntu-24.04, debian: 13, cc: cc, cxx: c++, command: test}
          - {runner: ubuntu-24.04, debian: 13, cc: clang, cxx: clang++, command: test}
          - {runner: ubuntu-24.04-arm, debian: 12, cc: cc, cxx: c++, command: test}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    container:
      image: debian:${{ matrix.debian }}
      options: --init # Tests wait for orphaned processes to end.
    env:
      CC: ${{ matrix.cc }}
      CXX: ${{ matrix.cxx }}
      LANG: C.UTF-8
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v5
      - uses: ./.github/actions/prepare
        with:
          cache: debian-${{ matrix.debian }}-${{ matrix.cc }}-${{ strategy.job-index }}
      - if: matrix.cc == 'clang'
        run: apt-get install -y --no-install-recommends clang
      - run: ./dev ${{ matrix.command }}

  conda-forge:
    name: test (conda-forge)
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/prepare
        with:
          cache: conda-forge
      - name: Install what the tests need and conda-forge lacks
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends libgemmlowp-dev libonnx-testdata qemu-user
      - run: ./dev test
