# ./dev package [ARGUMENTS]: makes the packages in build/dist and tries them. Arguments go to pytest.
# shellcheck shell=bash
source scripts/common.sh

need_conda grpcurl:grpcurl
need_debian dpkg-dev file git
build_product tilewire-server tilewire
need_pytest

step "Packaging"
rm -rf build/dist
cpack --config build/CPackConfig.cmake -B build/dist
rm -r build/dist/_CPack_Packages
"$VENV/bin/python" -m build --outdir build/dist client/python

run_pytest -o norecursedirs= tests/packaging "$@"
step "Made" build/dist/*
