# On a tag such as v0.1.0, drafts a release with the wheels, the Debian packages and the images.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  packages:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    # The oldest supported system, since the wheel needs the glibc that it was built with.
    container:
      image: debian:12
      options: --init
    env:
      LANG: C.UTF-8
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v5
      - uses: ./.github/actions/prepare
        with:
          cache: packages
      - name: Check that the tag names this version
        run: test "$GITHUB_REF_NAME" = "v$(sed -n 's/^  VERSION //p' CMakeLists.txt)"
      - run: ./dev package
      - name: Leave the client, which is the same everywhere, to the other job
        if: runner.arch == 'ARM64'
        run: rm build/dist/*-any.whl build/dist/*.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ runner.arch }}
          path: build/dist/

  images:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/prepare
        with:
          cache: images
      - run: ./dev image
      - name: Save them as files for docker load
        run: |
          mkdir images
          for tag in "${GITHUB_REF_NAME#v}" "${GITHUB_REF_NAME#v}-slim"; do
            docker save "tilewire:$tag" | gzip >"images/tilewire-image-$tag-$(uname -m).tar.gz"
          done
        shell: bash
      - uses: actions/upload-artifact@v4
        with:
          name: images-${{ runner.arch }}
          path: images/

  release:
    needs: [test, packages, images]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: |
          sha256sum -- * >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." -- *
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
