# ./dev models [ARGUMENTS]: the tests that download pretrained networks. Arguments go to pytest.
# shellcheck shell=bash
source scripts/common.sh

build_product tilewire-server tilewire
need_pytest
need_model_zoo
run_pytest tests/models "$@"
