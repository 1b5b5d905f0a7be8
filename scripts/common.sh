# What the scripts behind ./dev share: progress lines, installing, configuring and building.
# They run in the root of the checkout.
# shellcheck shell=bash
set -euo pipefail

# Downloads and results that do not depend on the checkout, and so outlive it.
readonly CACHE="${XDG_CACHE_HOME:-$HOME/.cache}/tilewire"
readonly VENV="$PWD/build/venv"
JOBS="${JOBS:-$(nproc)}"

step() { printf '\n==> %s\n' "$*"; }

die() {
  printf 'dev: %s\n' "$*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Where compilers and libraries come from: "bookworm" and "trixie" are the packages of Debian 12 and
# 13, "conda" is an environment in the cache, and "system" is whatever has been installed by hand.
choose_toolchain() {
  local release
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release 2>/dev/null) || true
  if [[ -n "${DEV_CONDA:-}" ]]; then
    echo conda
  elif [[ "$release" == bookworm || "$release" == trixie ]]; then
    echo "$release"
  elif [[ -n "${DEV_NO_INSTALL:-}" ]]; then
    echo system
  else
    echo conda
  fi
}

TOOLCHAIN=$(choose_toolchain)
readonly TOOLCHAIN CONDA_TOOLCHAIN="$CACHE/toolchain"
SYSTEM_PYTHON=/usr/bin/python3
if [[ "$TOOLCHAIN" == conda ]]; then
  export PATH="$CONDA_TOOLCHAIN/bin:$PATH"
  export CMAKE_PREFIX_PATH="$CONDA_TOOLCHAIN${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}"
  SYSTEM_PYTHON="$CONDA_TOOLCHAIN/bin/python3"
fi

# listed LIST... prints the names in scripts/packages/LIST.txt. A name that is followed by a Debian
# release is for that one alone, and other systems follow the newest.
listed() {
  local list release=trixie
  [[ "$TOOLCHAIN" != bookworm ]] || release=bookworm
  for list; do
    awk -v release="$release" '/^[^#]/ && (NF == 1 || $2 == release) { print $1 }' \
      "scripts/packages/$list.txt"
  done
}

# need_debian PACKAGE... installs those that are missing, or their counterparts from conda-forge.
need_debian() {
  [[ -z "${DEV_NO_INSTALL:-}" ]] || return 0
  if [[ "$TOOLCHAIN" == conda ]]; then need_counterparts "$@"; else need_apt "$@"; fi
}

need_apt() {
  local package missing=()
  for package; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  step "Installing ${missing[*]}"
  # One unreachable source must not stop us: the installation says if a package is not to be had.
  as_root apt-get update -q || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends \
    -o DPkg::Lock::Timeout=600 "${missing[@]}"
}

need_counterparts() {
  local package counterparts spec missing=() unmatched=()
  for package; do
    read -ra counterparts <<<"$(awk -v name="$package" '$1 == name { $1 = ""; print }' \
      scripts/packages/conda.txt)"
    ((${#counterparts[@]})) || unmatched+=("$package")
    for spec in "${counterparts[@]}"; do
      compgen -G "$CONDA_TOOLCHAIN/conda-meta/${spec%%=*}-[0-9]*.json" >/dev/null || missing+=("$spec")
    done
  done
  ((${#missing[@]} == 0)) || conda_install "$CONDA_TOOLCHAIN" "${missing[@]}"
  ((${#unmatched[@]} == 0)) || step "Not from conda-forge: ${unmatched[*]}." \
    "What needs these Debian packages fails unless your system has their equivalents."
}

# need_listed LIST... installs the Debian packages of those lists.
need_listed() {
  local packages
  mapfile -t packages < <(listed "$@")
  need_debian "${packages[@]}"
}

# only_on_debian WHAT stops unless the toolchain is Debian's.
only_on_debian() {
  [[ "$TOOLCHAIN" != conda ]] || die "$1 needs the packages of Debian 12 or 13"
}

# need_conda COMMAND:PACKAGE... puts each command on PATH, from conda-forge where it is missing.
need_conda() {
  local pair missing=() prefix="$CACHE/conda-tools"
  export PATH="$PATH:$prefix/bin"
  for pair; do
    command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  ((${#missing[@]})) || return 0
  conda_install "$prefix" "${missing[@]}"
}

# from_conda COMMAND ARGUMENT... runs a command that conda-forge has under the same name.
from_conda() { need_conda "$1:$1" && "$@"; }

# conda_install ENVIRONMENT PACKAGE... makes the environment first if there is none.
conda_install() {
  local installer action=create
  installer=$(type -P micromamba mamba conda | sed -n 1p) || true
  [[ -n "$installer" ]] || die "install micromamba, which is needed for these packages: ${*:2}"
  step "Installing ${*:2} from conda-forge"
  [[ ! -d "$1/conda-meta" ]] || action=install
  "$installer" "$action" -qy -p "$1" --override-channels -c conda-forge "${@:2}"
}

# once STAMP KEY COMMAND... runs the command unless it has succeeded with this key.
once() {
  local stamp=$1 key=$2
  mkdir -p "$(dirname "$stamp")"
  (
    flock 9
    [[ "$(cat "$stamp" 2>/dev/null)" != "$key" ]] || exit 0
    "${@:3}"
    printf '%s' "$key" >"$stamp"
  ) 9>"$stamp.lock"
}

# pip_install ENVIRONMENT ARGUMENT... makes the environment first if there is none.
pip_install() {
  step "Installing ${*:2} into $1"
  need_debian python3-venv
  [[ -x "$1/bin/pip" ]] || "$SYSTEM_PYTHON" -m venv "$1"
  "$1/bin/pip" install --quiet --no-compile "${@:2}"
}

# need_pip LIST [ENVIRONMENT] installs scripts/packages/LIST.pip, by default into build/venv.
need_pip() {
  local list="scripts/packages/$1.pip" environment="${2:-$VENV}"
  once "$environment/$1.stamp" "$(cksum <"$list")" pip_install "$environment" -r "$list"
}

# Installs the Python client and tilewire-convert into build/venv, such that edits to their source
# take effect at once.
need_python_client() {
  once "$VENV/client.stamp" "$(cat client/python/pyproject.toml proto/tilewire/v1/*.proto | cksum)" \
    pip_install "$VENV" -e 'client/python[onnx]'
}

# Makes build/venv ready for run_pytest.
need_pytest() {
  need_pip test
  need_python_client
}

# Installs the exporters that model_zoo runs. Optimum needs an older transformers, so it has an
# environment of its own, which borrows PyTorch.
need_model_zoo() {
  local packages pytorch="$CACHE/pytorch" optimum="$CACHE/optimum"
  mapfile -t packages < <(listed pytorch)
  once "$pytorch.stamp" "${packages[*]}" conda_install "$pytorch" "${packages[@]}"
  need_pip exporters "$pytorch"
  [[ -x "$optimum/bin/pip" ]] || "$pytorch/bin/python" -m venv --system-site-packages "$optimum"
  need_pip optimum "$optimum"
  need_pip models
}

run_pytest() { PATH="$VENV/bin:$PATH" "$VENV/bin/python" -m pytest "$@"; }

# build PRESET [TARGET...] configures and builds one of CMakePresets.json's configurations.
build() {
  local targets=("${@:2}")
  step "Building ${targets[*]:-everything} ($1)"
  configure "$1"
  cmake --build --preset "$1" --parallel "$JOBS" --target "${targets[@]:-all}"
}

configure() {
  # CMake remembers the compiler and the libraries that it first found.
  local first
  mkdir -p build
  first=$(cat build/toolchain 2>/dev/null) || echo "$TOOLCHAIN" >build/toolchain
  [[ "${first:-$TOOLCHAIN}" == "$TOOLCHAIN" ]] ||
    die "build/ was made with the toolchain $first; remove build*/ to change to $TOOLCHAIN"
  cmake --preset "$1" --log-level=WARNING >/dev/null
}

# Builds the server and the command into build/bin, needing nothing that only tests need.
build_product() {
  need_listed build
  build product "$@"
}
