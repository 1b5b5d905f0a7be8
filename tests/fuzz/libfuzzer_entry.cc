// Hands libFuzzer's input to the target that the build names.
#include <cstddef>

#include "tilewire/tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tilewire::fuzz::TW_FUZZ_TARGET({data, size});
  return 0;
}
