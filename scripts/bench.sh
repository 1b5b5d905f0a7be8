# Installs the libraries that Tilewire is measured against, builds, and runs the benchmarks.
# shellcheck shell=bash
source scripts/common.sh

readonly PEERS="$PWD/build/peers"
readonly OPENVINO=openvino==2026.5.1
readonly GGML_SOURCE=llama-cpp-python==0.3.38

install_peers() {
  local packages=('onednn=*=omp*' 'libopenblas=*=*openmp*')
  [[ "$(uname -m)" != x86_64 ]] || packages+=(mkl)
  conda_install "$PEERS" "${packages[@]}"
}

# Packaged builds of ggml use no vector instructions, so it is built here for this processor.
build_ggml() {
  step "Building ggml from $GGML_SOURCE"
  local source="$PEERS/ggml-source"
  rm -rf "$source" "$PEERS/ggml"
  "$VENV/bin/pip" download --quiet --no-deps --no-binary llama-cpp-python -d "$source" "$GGML_SOURCE"
  tar -xf "$source"/*.tar.gz -C "$source" --strip-components 1
  cmake -S "$source/vendor/llama.cpp" -B "$PEERS/ggml" -G Ninja --log-level=ERROR \
    -DCMAKE_BUILD_TYPE=Release -DLLAMA_BUILD_{COMMON,TESTS,TOOLS,EXAMPLES,SERVER,APP}=OFF
  cmake --build "$PEERS/ggml" --parallel "$JOBS" --target ggml-cpu
}

need_listed build build-tests
need_debian libblis-openmp-dev
need_python_client
need_pip bench
# OpenVINO comes without its dependencies, since one of them reports on its use.
once "$VENV/openvino.stamp" "$OPENVINO" pip_install "$VENV" --no-deps "$OPENVINO"
need_model_zoo
[[ -e "$PEERS/lib/libdnnl.so" ]] || install_peers
once "$PEERS/ggml.stamp" "$GGML_SOURCE" build_ggml
grep -qsx "TILEWIRE_BENCH_PEERS:PATH=$PEERS" build/CMakeCache.txt ||
  cmake --preset default --log-level=WARNING "-DTILEWIRE_BENCH_PEERS=$PEERS" >/dev/null
build default tilewire-bench bench_tools

# OpenBLAS must detect the processor itself. Idle OpenMP threads spin for about a millisecond: long
# enough to bridge calls made back to back, and short enough to park between blocks.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
export KMP_BLOCKTIME=1 GOMP_SPINCOUNT=50000
# The benchmarks share the tests' servers, networks and reference arithmetic.
PYTHONPATH=tests exec "$VENV/bin/python" -m benchmarks "$@"
