# ./dev package [ARGUMENTS]: makes the packages in build/dist and tries them. Arguments go to pytest.
# shellcheck shell=bash
source scripts/common.sh

readonly TOOLS="$CACHE/package-venv" STAGE=build-wheel/stage

# cached VARIABLE prints what build/ was configured with.
cached() { sed -n "s/^$1:[A-Z]*=//p" build/CMakeCache.txt; }

# The programs, the libraries that a manylinux system need not have, and the licences of both.
make_wheel() {
  local compiled_in
  mapfile -t compiled_in < <(listed compiled-in)
  rm -rf "$STAGE"
  # Left to itself, scikit-build-core takes Python's compiler, of which ccache knows nothing.
  CC=$(cached CMAKE_C_COMPILER) CXX=$(cached CMAKE_CXX_COMPILER) CMAKE_BUILD_PARALLEL_LEVEL=$JOBS \
    python -m build --wheel --no-isolation --outdir "$STAGE/built"
  auditwheel repair --wheel-dir "$STAGE/repaired" "$STAGE"/built/*.whl
  wheel unpack --dest "$STAGE/unpacked" "$STAGE"/repaired/*.whl
  python scripts/add_licences.py "$STAGE"/unpacked/* "${compiled_in[@]}"
  wheel pack --dest-dir build/dist "$STAGE"/unpacked/*
}

only_on_debian packaging
need_conda grpcurl:grpcurl
need_debian dpkg-dev file git
build_product tilewire-server tilewire
need_pip package "$TOOLS"
need_pytest

step "Making the Debian packages"
rm -rf build/dist
cpack --config build/CPackConfig.cmake -B build/dist
rm -r build/dist/_CPack_Packages

step "Making the client's wheel and sdist"
"$TOOLS/bin/python" -m build --outdir build/dist client/python

step "Making the wheel with the server and the command"
PATH="$TOOLS/bin:$PATH" make_wheel

run_pytest -o norecursedirs= tests/packaging "$@"
step "Made" build/dist/*
