name: Prepare
description: Keeps ccache's objects from run to run, and installs micromamba for ./dev.
inputs:
  cache:
    description: Tells this job's objects from those of other compilers and libraries.
    required: true
runs:
  using: composite
  steps:
    # In a container, the checkout belongs to another user than the one who runs git.
    - run: git config --global --add safe.directory '*'
      shell: bash
    - uses: actions/cache@v4
      with:
        path: ~/.cache/ccache
        key: ccache-${{ runner.arch }}-${{ inputs.cache }}-${{ github.sha }}
        restore-keys: ccache-${{ runner.arch }}-${{ inputs.cache }}-
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
