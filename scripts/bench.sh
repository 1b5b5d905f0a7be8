# Installs the libraries that Tilewire is measured against, builds, and runs the benchmarks.
# shellcheck shell=bash
source scripts/common.sh

readonly PEERS="$PWD/build/peers"

install_peers() {
  local installer packages=('onednn=*=omp*' 'libopenblas=*=*openmp*')
  [[ "$(uname -m)" != x86_64 ]] || packages+=(mkl)
  installer=$(type -P micromamba mamba conda | sed -n 1p) || true
  [[ -n "$installer" ]] || die "install micromamba, which fetches ${packages[*]} from conda-forge"
  step "Installing ${packages[*]} from conda-forge"
  "$installer" create -qy -p "$PEERS" --override-channels -c conda-forge "${packages[@]}"
}

need_listed build build-tests
need_debian libblis-openmp-dev
need_python_client
need_pip bench
[[ -e "$PEERS/lib/libdnnl.so" ]] || install_peers
grep -qsx "TILEWIRE_BENCH_PEERS:PATH=$PEERS" build/CMakeCache.txt ||
  cmake --preset default --log-level=WARNING "-DTILEWIRE_BENCH_PEERS=$PEERS" >/dev/null
build default tilewire-bench bench_tools

# OpenBLAS must detect the processor itself. Idle OpenMP threads spin for about a millisecond: long
# enough to bridge calls made back to back, and short enough to park between blocks.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
export KMP_BLOCKTIME=1 GOMP_SPINCOUNT=50000
# The benchmarks share the tests' servers, networks and reference arithmetic.
PYTHONPATH=tests exec "$VENV/bin/python" -m benchmarks "$@"
