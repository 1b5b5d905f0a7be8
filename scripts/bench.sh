# Installs the libraries that Tilewire is measured against, builds, and runs the benchmarks.
# shellcheck shell=bash
source scripts/common.sh

readonly PEERS="$PWD/build/peers"
readonly OPENVINO=openvino==2026.5.1

install_peers() {
  local packages=('onednn=*=omp*' 'libopenblas=*=*openmp*')
  [[ "$(uname -m)" != x86_64 ]] || packages+=(mkl)
  conda_install "$PEERS" "${packages[@]}"
}

need_listed build build-tests
need_debian libblis-openmp-dev
need_python_client
need_pip bench
# OpenVINO comes without its dependencies, since one of them reports on its use.
once "$VENV/openvino.stamp" "$OPENVINO" pip_install "$VENV" --no-deps "$OPENVINO"
need_model_zoo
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
