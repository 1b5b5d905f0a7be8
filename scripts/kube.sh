# ./dev kube [ARGUMENTS]: checks the Helm chart and the Compose file. Arguments go to pytest.
# shellcheck shell=bash
source scripts/common.sh

need_conda etcd:etcd helm:kubernetes-helm kube-apiserver:kubernetes-server \
  kubectl:kubernetes-client docker-compose:docker-compose
need_debian openssl
build_product tilewire-server tilewire
need_pytest
run_pytest tests/deploy/kube "$@"
