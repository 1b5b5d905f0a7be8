# ./dev soak [SECONDS]: overloads a server on loopback, for ten minutes by default.
# shellcheck shell=bash
source scripts/common.sh

seconds="${1:-600}"
[[ "$seconds" =~ ^[1-9][0-9]*$ && $# -le 1 ]] || die "usage: ./dev soak [SECONDS]"

build_product tilewire-server tilewire
need_python_client
step "Soaking for $seconds s"
# NumPy's threads would spin on the server's cores, and our children never use gRPC's Python state.
OPENBLAS_NUM_THREADS=1 GRPC_ENABLE_FORK_SUPPORT=0 PYTHONPATH=tests \
  "$VENV/bin/python" tests/soak/soak.py "$seconds"
