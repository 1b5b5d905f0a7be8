# ./dev test [--all | --slow | PART [ARGUMENTS]]: the quick tests, the others, or one part.
# shellcheck shell=bash
source scripts/common.sh
source scripts/cross.sh

readonly QUICK=(cpp python)
readonly SLOW=(emulated baseline cross asan tsan clients packaging)
readonly REPORTS="$PWD/build/reports"

usage() {
  cat <<'EOF'
Usage: ./dev test [--all | --slow | PART [ARGUMENTS]]

Without arguments, it runs these two parts:

  cpp [TEST [FILTER]]      the C++ tests
  python [ARGUMENTS]       the tests through real servers; arguments go to pytest

--slow runs the others, and --all runs both kinds:

  emulated                 the kernels of instruction sets that few CPUs have, through SIMDe
  baseline [TEST [FILTER]] the engine on an emulated CPU without this one's extensions
  cross [TEST [FILTER]]    the engine on the other architecture, emulated
  asan [TEST [FILTER]]     engine, wire and server under ASan and UBSan
  tsan [TEST [FILTER]]     the concurrent code under ThreadSanitizer
  clients [ARGUMENTS]      other people's clients and a browser; arguments go to pytest
  packaging [ARGUMENTS]    makes the packages and tries them; arguments go to pytest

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

# On Arm, the cross part runs the other kernels.
test_emulated() { [[ "$(uname -m)" != x86_64 ]] || run_ctest default emulated_test "$@"; }

test_packaging() { bash scripts/package.sh --junit-xml "$REPORTS/$part.xml" "$@"; }

test_cross() {
  need_cross
  run_ctest cross engine_tests "$@"
}

test_python() {
  build default tilewire-server tilewire tilewire-demo tilewire-test-driver
  need_pytest
  (($#)) || set -- --numprocesses "$JOBS" --dist loadfile
  step "Running pytest"
  run_pytest --junit-xml "$REPORTS/$part.xml" "$@"
}

test_clients() {
  source scripts/clients.sh
  build default tilewire-server
  need_pytest
  need_other_clients
  need_listed browser
  need_pip browser
  step "Running pytest"
  run_pytest --junit-xml "$REPORTS/$part.xml" tests/clients "$@"
}

# Runs each of the parts, also after one has failed, and adds up their reports.
run_parts() {
  local failed=() start total bad
  rm -f "$REPORTS"/*.xml
  for part; do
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
if [[ -n "$part" && " ${QUICK[*]} ${SLOW[*]} --all --slow " != *" $part "* ]]; then
  usage
  [[ "$part" == --help ]] || exit 2
  exit 0
fi
need_listed build build-tests test
mkdir -p "$REPORTS"
case "$part" in
  "") run_parts "${QUICK[@]}" ;;
  --slow) run_parts "${SLOW[@]}" ;;
  --all) run_parts "${QUICK[@]}" "${SLOW[@]}" ;;
  *) "test_$part" "${@:2}" ;;
esac
