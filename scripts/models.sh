# ./dev models [ARGUMENTS]: the tests that download pretrained networks. Arguments go to pytest.
# shellcheck shell=bash
source scripts/common.sh
source scripts/clients.sh

build_product tilewire-server tilewire
need_pytest
need_model_zoo
need_pip pytorch-client "$CACHE/pytorch"
need_other_clients
need_perf_analyzer
run_pytest tests/models "$@"
