// Hands libFuzzer's input to the target that the build names.
#include <csignal>
#include <cstddef>
#include <iostream>

#include "tilewire/tests/fuzz/targets.h"

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  // libFuzzer can only limit wall time. A limit on CPU time raises SIGXCPU, and SIGUSR1 asks
  // libFuzzer to end after the current input.
  std::signal(SIGXCPU, [](int) { std::raise(SIGUSR1); });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using tilewire::fuzz::reached;
  tilewire::fuzz::TW_FUZZ_TARGET({data, size});
  // libFuzzer ends without running exit handlers, so the counts are printed along the way.
  if (static int inputs = 0; ++inputs % 500 == 0) {
    std::cerr << "reached: " << reached.shared_memory << " results in shared memory, "
              << reached.batches << " batched calls, " << reached.threads << " threaded runs, "
              << reached.strassen << " Strassen products\n";
  }
  return 0;
}
