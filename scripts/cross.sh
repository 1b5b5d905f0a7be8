# Sets up the compiler and the libraries for the architecture that this machine is not.
# shellcheck shell=bash

case "$(uname -m)" in
  x86_64) readonly OTHER_ARCH=aarch64 OTHER_DEBIAN_ARCH=arm64 ;;
  aarch64) readonly OTHER_ARCH=x86_64 OTHER_DEBIAN_ARCH=amd64 ;;
  *) die "only x86-64 and 64-bit Arm are supported, not $(uname -m)" ;;
esac

# Read by the "cross" preset's toolchain file.
export CROSS_ARCH="$OTHER_ARCH" CROSS_SYSROOT="$CACHE/sysroot-$OTHER_ARCH"

# Apt keeps its state in a folder of ours, so the system gains no foreign architecture.
unpack_sysroot() {
  step "Fetching Debian's $OTHER_DEBIAN_ARCH libraries"
  local state packages deb
  state=$(mktemp -d)
  mkdir -p "$state/lists/partial" "$CROSS_SYSROOT"
  touch "$state/status"
  local apt=(apt-get -q -o "APT::Architecture=$OTHER_DEBIAN_ARCH"
    -o "APT::Architectures=$OTHER_DEBIAN_ARCH" -o "APT::Sandbox::User=$(id -un)"
    -o "Dir::State::Lists=$state/lists" -o "Dir::State::Status=$state/status" -o "Dir::Cache=$state")
  mapfile -t packages < <(listed sysroot)
  "${apt[@]}" update || true # As in need_debian.
  (cd "$state" && "${apt[@]}" download "${packages[@]}")
  for deb in "$state"/*.deb; do dpkg-deb --extract "$deb" "$CROSS_SYSROOT"; done
  rm -r "$state"
}

need_cross() {
  only_on_debian "building for $OTHER_ARCH"
  need_debian "g++-${OTHER_ARCH//_/-}-linux-gnu" qemu-user
  once "$CROSS_SYSROOT/stamp" "$(listed sysroot | cksum)" unpack_sysroot
}
