// The check at start-up, on sound kernels and on ones that the linker's --wrap lets us spoil.
#include "tilewire/engine/program/self_check.h"

#include <gmock/gmock.h>

#include <optional>

#include "tilewire/engine/kernels/kernels.h"

namespace tilewire {

const Kernels& SoundKernels(Isa isa) asm("__real__ZN8tilewire10KernelsForENS_3IsaE");
const Kernels& SpoiledKernels(Isa isa) asm("__wrap__ZN8tilewire10KernelsForENS_3IsaE");

namespace {

std::optional<Kernels> spoiled;

// Its last bit is wrong in one element.
void MultiplyWrongly(const GemmBlock& block) {
  SoundKernels(Isa::kPortable).gemm.int8.multiply(block);
  *block.output->result.data ^= std::byte{1};
}

TEST(SelfCheck, PassesOnEverySupportedSet) {
  for (const Isa isa : SupportedIsas()) EXPECT_EQ(CheckKernels(isa), absl::OkStatus());
}

TEST(SelfCheck, NamesAKernelThatIsOneBitOff) {
  spoiled = SoundKernels(Isa::kPortable);
  spoiled->gemm.int8.multiply = MultiplyWrongly;
  const absl::Status status = CheckKernels(Isa::kNeonI8mm);
  spoiled.reset();
  EXPECT_TRUE(absl::IsInternal(status));
  EXPECT_THAT(status.ToString(),
              ::testing::HasSubstr("neon_i8mm kernels' bits for matmul of int8"));
}

}  // namespace

const Kernels& SpoiledKernels(Isa isa) {
  return spoiled && isa != Isa::kPortable ? *spoiled : SoundKernels(isa);
}

}  // namespace tilewire
