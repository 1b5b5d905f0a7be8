# ./dev kube [ARGUMENTS]: checks the Helm chart, the Compose file and KServe's runtime.
# Arguments go to pytest.
# shellcheck shell=bash
source scripts/common.sh

need_conda etcd:etcd helm:kubernetes-helm kube-apiserver:kubernetes-server \
  kubectl:kubernetes-client docker-compose:docker-compose
need_debian openssl
build_product tilewire-server tilewire
need_pytest
need_pip kserve "$CACHE/kserve"
run_pytest tests/deploy/kube "$@"
