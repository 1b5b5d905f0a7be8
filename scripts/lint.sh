# ./dev lint [--fix] [FILES]: the formatters and linters, over all files or the given ones.
# shellcheck shell=bash
source scripts/common.sh
source scripts/cross.sh

readonly TOOLS="$CACHE/lint-venv"
readonly WIRE_BASELINE=proto/baseline.binpb

usage() {
  cat <<'EOF'
Usage: ./dev lint [--fix] [FILES or FOLDERS]   check; --fix first formats and mends what it can
       ./dev lint --freeze                     at a release, make its .proto files the baseline
                                               that later changes must stay compatible with
EOF
}

# check NAME PATTERN COMMAND... runs the command on the chosen files that match, if there are any.
check() {
  local matches
  mapfile -t matches < <(printf '%s\n' "${files[@]}" | grep -E "$2")
  ((${#matches[@]})) || return 0
  step "$1"
  "${@:3}" "${matches[@]}" || failed+=("$1")
}

# These two read a whole module, whichever of its files was chosen.
check_types() { mypy --cache-dir "$CACHE/mypy"; }
check_wire() { buf lint && buf breaking --against "$WIRE_BASELINE"; }

# Kernels of the other architecture are known only to the cross build.
tidy() {
  JOBS=$JOBS python scripts/tidy.py --cache "$CACHE/tidy" --build build-editor \
    --build build-cross "$@"
}

prepare_tidy() {
  need_listed build build-tests
  need_cross
  configure cross
  configure editor
  ninja -C build-editor -t targets all | sed -n 's/^\([^/].*\.pb\.h\):.*/\1/p' |
    xargs ninja -C build-editor
}

fix=
case "${1:-}" in
  --help) usage && exit ;;
  --fix) fix=1 && shift ;;
esac

need_listed lint
need_pip lint "$TOOLS"
export PATH="$TOOLS/bin:$PATH"

if [[ "${1:-}" == --freeze ]]; then
  exec buf build --exclude-source-info --exclude-imports --output "$WIRE_BASELINE"
fi

mapfile -t files < <(git ls-files --cached --others --exclude-standard -- "$@" |
  grep -vxFf <(git ls-files --deleted))
((${#files[@]})) || die "no files match: $*"
failed=()
readonly CPP='\.(cc|h)$' PYTHON='\.py$'

if [[ -n "$fix" ]]; then
  check "clang-format -i" "$CPP" clang-format-19 -i
  check "ruff --fix" "$PYTHON" ruff check --force-exclude --fix-only
  check "ruff format" "$PYTHON" ruff format --force-exclude
fi
check clang-format "$CPP" clang-format-19 --dry-run --Werror
check ruff "$PYTHON" ruff check --force-exclude
check "ruff format" "$PYTHON" ruff format --force-exclude --check
check mypy '^(client/python|scripts)/.*\.py$' check_types
check shellcheck '\.sh$|^dev$|^\.ci/run$' shellcheck --external-sources
check actionlint '^\.github/workflows/' from_conda actionlint
check buf '\.proto$' check_wire
if printf '%s\n' "${files[@]}" | grep -E "$CPP" >/dev/null; then prepare_tidy; fi
check clang-tidy "$CPP" tidy

((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
step "Lint is clean"
