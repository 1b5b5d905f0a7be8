# ./dev image: builds the images tilewire:VERSION and tilewire:VERSION-slim, and tries them.
#
# BASE names another base image. ENGINE is docker, podman or buildah; the default is the first that
# works. Buildah needs neither a daemon nor a registry: it makes its own base with debootstrap.
# shellcheck shell=bash
source scripts/common.sh

find_engine() {
  local engine
  for engine in docker podman; do
    if "$engine" info &>/dev/null; then echo "$engine" && return; fi
  done
  echo buildah
}

make_base() {
  step "Making $BASE with debootstrap"
  local root container
  root=$(mktemp -d)
  chmod 755 "$root"
  as_root debootstrap --variant=minbase bookworm "$root"
  as_root chroot "$root" apt-get clean
  container=$("${engine[@]}" from scratch)
  "${engine[@]}" add "$container" "$root" /
  "${engine[@]}" commit --rm "$container" "$BASE"
  as_root rm -r --one-file-system "$root"
}

version=$(sed -n 's/^  VERSION //p' CMakeLists.txt)
ENGINE="${ENGINE:-$(find_engine)}"
engine=("$ENGINE")
options=()

if [[ "$ENGINE" == buildah ]]; then
  only_on_debian "building images without Docker or Podman"
  need_debian buildah debootstrap ccache
  mkdir -p "$(ccache --get-config cache_dir)"
  engine=(env BUILDAH_ISOLATION=chroot STORAGE_DRIVER=vfs buildah --root /var/cache/tilewire/images)
  ((EUID == 0)) || engine=(sudo "${engine[@]}")
  # Root shares its ccache with the build. Anyone else would be left with root's files in theirs.
  ((EUID != 0)) || options+=(--volume "$(ccache --get-config cache_dir):/root/.cache/ccache")
  if [[ -z "${BASE:-}" ]]; then
    BASE=localhost/tilewire-base:bookworm
    "${engine[@]}" inspect --type image "$BASE" &>/dev/null || make_base
  fi
fi
# The OCI image format has no place for a health check.
[[ "$ENGINE" == docker ]] || options+=(--format docker --layers)
BASE="${BASE:-docker.io/library/debian:12-slim}"

options+=(--build-arg "BASE=$BASE" --build-arg "VERSION=$version"
  --build-arg "REVISION=$(git rev-parse HEAD)")

step "Building tilewire:$version-slim and tilewire:$version with $ENGINE"
"${engine[@]}" build "${options[@]}" --tag "tilewire:$version-slim" --target slim .
"${engine[@]}" build "${options[@]}" --tag "tilewire:$version" .

step "Trying them"
need_pytest
ENGINE="${engine[*]}" IMAGE="tilewire:$version" BASE="$BASE" run_pytest tests/deploy/image -s
