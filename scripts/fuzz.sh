# ./dev fuzz [SECONDS] [TARGET...]: runs libFuzzer targets side by side, under ASan and UBSan, each
# for so many seconds of CPU time.
# shellcheck shell=bash
source scripts/common.sh

readonly TARGETS=(request batch strassen program stream view inference http npy)
readonly OUT=build-fuzz/runs

seconds=600
if [[ "${1:-}" =~ ^[1-9][0-9]*$ ]]; then
  seconds=$1
  shift
fi
(($#)) || set -- "${TARGETS[@]}"
for target; do
  [[ " ${TARGETS[*]} " == *" $target "* ]] ||
    die "usage: ./dev fuzz [SECONDS] [TARGET...], with targets among: ${TARGETS[*]}"
done

# fuzz TARGET goes on from the corpus of earlier runs, and stops at the first finding.
fuzz() {
  local folder="$OUT/$1" TIMEFORMAT='CPU seconds: %U user, %S system'
  mkdir -p "$folder/corpus"
  # Random bytes make mostly valid inputs, which is a far better start than none.
  head -c $((1000 * 400)) /dev/urandom | split -b 400 -a 3 - "$folder/corpus/random-"
  if (
    ulimit -S -t "$seconds"
    time "build-fuzz/bin/$1_fuzzer" "$folder/corpus" -artifact_prefix="$folder/" -max_len=1024 \
      -len_control=0 -print_funcs=0 -timeout=60 -print_final_stats=1
  ) &>"$folder/log"; then
    echo "$1: $(grep -E '^(stat::number_of_executed|CPU seconds)' "$folder/log" | paste -sd ' ')"
    grep '^reached:' "$folder/log" | tail -n 1 || true
  else
    echo "$1: FAILED, see $folder/log"
    grep -E '^SUMMARY|what\(\)|Test unit written' "$folder/log"
    return 1
  fi
}

need_listed build build-tests
need_debian clang-19 libclang-rt-19-dev llvm-19
build fuzz "${@/%/_fuzzer}"

step "Fuzzing $* for $seconds s of CPU time each"
export ASAN_OPTIONS=allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
runs=()
for target; do
  fuzz "$target" &
  runs+=($!)
done
status=0
for run in "${runs[@]}"; do wait "$run" || status=1; done
exit "$status"
