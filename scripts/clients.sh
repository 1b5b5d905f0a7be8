# Installs other people's clients, for the tests that call the server with them.
# shellcheck shell=bash

need_other_clients() {
  need_debian curl
  need_pip tritonclient "$CACHE/tritonclient"
  need_pip kserve "$CACHE/kserve"
}

# Its wheel needs a newer C library than Debian 12's, so conda-forge's is installed beside it.
install_perf_analyzer() {
  local machine
  machine=$(uname -m)
  conda_install "$1" "sysroot_linux-${machine/x86_64/64}=2.39" libstdcxx libzlib openssl
  pip_install "$VENV" --target "$1/wheel" --upgrade --no-deps \
    --platform "manylinux_2_38_$machine" -r scripts/packages/perf-analyzer.pip
}

need_perf_analyzer() {
  once "$CACHE/perf-analyzer.stamp" "$(cksum <scripts/packages/perf-analyzer.pip)" \
    install_perf_analyzer "$CACHE/perf-analyzer"
}
