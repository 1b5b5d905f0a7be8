# ./dev build [TARGETS]: the programs in build/bin, and the Python client and
# tilewire-convert in build/venv.
# shellcheck shell=bash
source scripts/common.sh

need_listed build build-tests
if (($#)); then
  build default "$@"
else
  build default tilewire-server tilewire tilewire-bench
  need_python_client
  step "Built build/bin/{tilewire-server,tilewire,tilewire-bench} and build/venv"
fi
