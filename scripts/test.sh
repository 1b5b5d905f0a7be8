# ./dev test [PART [ARGUMENTS]]: all the tests, or one part of them.
# shellcheck shell=bash
source scripts/common.sh
source scripts/cross.sh

readonly PARTS=(cpp python baseline cross asan tsan)
readonly REPORTS="$PWD/build/reports"

usage() {
  cat <<'EOF'
Usage: ./dev test [PART [ARGUMENTS]]

  cpp [TEST [FILTER]]      the C++ tests
  python [ARGUMENTS]       the tests through real servers; arguments go to pytest
  baseline [TEST [FILTER]] the engine on an emulated CPU without this one's extensions
  cross [TEST [FILTER]]    the engine on the other architecture, emulated
  asan [TEST [FILTER]]     engine, wire and server under ASan and UBSan
  tsan [TEST [FILTER]]     the concurrent code under ThreadSanitizer

TEST is one executable, which alone is then built, and FILTER a GoogleTest filter:

  ./dev test cpp view_test '*Pad*'
  ./dev test python tests/python -k conv
EOF
}

# run_ctest PRESET TARGETS [TEST [FILTER]] builds the targets, or just TEST, and runs this part.
run_ctest() {
  local targets selection=()
  read -ra targets <<<"${3:-$2}"
  [[ -z "${3:-}" ]] || selection=(--tests-regex "^$3(\.baseline)?\$" --verbose)
  build "$1" "${targets[@]}"
  GTEST_FILTER="${4:-*}" ctest --preset "$part" --parallel "$JOBS" \
    --output-junit "$REPORTS/$part.xml" "${selection[@]}"
}

test_cpp() { run_ctest default all "$@"; }
test_baseline() { run_ctest default engine_tests "$@"; }
test_asan() { run_ctest asan "engine_tests wire_tests server_tests" "$@"; }
test_tsan() { run_ctest tsan threads_tests "$@"; }

test_cross() {
  need_cross
  run_ctest cross engine_tests "$@"
}

test_python() {
  build default tilewire-server tilewire tilewire-demo tilewire-test-driver
  need_pytest
  step "Running pytest"
  run_pytest --junit-xml "$REPORTS/$part.xml" "$@"
}

# Runs every part, also after one has failed, and adds up their reports.
test_everything() {
  local failed=() start total bad
  rm -f "$REPORTS"/*.xml
  for part in "${PARTS[@]}"; do
    start=$SECONDS
    bash scripts/test.sh "$part" || failed+=("$part")
    step "Part $part took $((SECONDS - start)) s"
  done
  total=$(cat "$REPORTS"/*.xml | grep -o '<testcase ' | wc -l) || true
  bad=$(cat "$REPORTS"/*.xml | grep -oE '<(failure|error|skipped)\b' | wc -l) || true
  ((${#failed[@]} == 0)) || step "Failed: ${failed[*]}"
  # A part that did not build has no report, and counts as one failure.
  echo "$((total - bad)) passed, $((bad > ${#failed[@]} ? bad : ${#failed[@]})) failed"
  ((${#failed[@]} == 0 && bad == 0))
}

part="${1:-}"
if [[ -n "$part" && " ${PARTS[*]} " != *" $part "* ]]; then
  usage
  [[ "$part" == --help ]] || exit 2
  exit 0
fi
need_listed build build-tests test
mkdir -p "$REPORTS"
"test_${part:-everything}" "${@:2}"
