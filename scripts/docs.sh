# ./dev docs [ARGUMENTS]: builds the manual into build/site, and fails on a broken link or anchor.
# Arguments go to mkdocs build.
# shellcheck shell=bash
source scripts/common.sh

readonly TOOLS="$CACHE/docs-venv"

need_pip docs "$TOOLS"
step "Building the manual"
"$TOOLS/bin/mkdocs" build --strict "$@"
