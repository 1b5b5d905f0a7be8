// The one table that an instruction set exports.
#include "tilewire/engine/kernels/generic/families.h"

#ifdef TW_EXTENDS
namespace tilewire::TW_EXTENDS {
const Kernels& Table();
}  // namespace tilewire::TW_EXTENDS
#endif

namespace tilewire::TW_ISA {
namespace {

Kernels MakeTable() {
#ifdef TW_EXTENDS
  Kernels kernels = TW_EXTENDS::Table();
#else
  Kernels kernels{};
  AddOutputKernels(kernels);
  AddActivationKernels(kernels);
  AddPanelKernels(kernels);
  AddFloatGemmKernels(kernels);
  AddSparseGemmKernels(kernels);
  AddMatVecKernels(kernels);
  AddChannelwiseKernels(kernels);
  AddSlidingKernels(kernels);
  AddPlanarKernels(kernels);
  AddPlanar3x3Kernels(kernels);
  AddWinogradKernels(kernels);
  AddIntegerWinogradKernels(kernels);
  AddCopyKernels(kernels);
  AddElementKernels(kernels);
  AddUnaryKernels(kernels);
  AddPairwiseKernels(kernels);
  AddAsTypeKernels(kernels);
  AddLineKernels(kernels);
  AddAttentionKernels(kernels);
  AddReduceKernels(kernels);
  AddReduceRowKernels(kernels);
  AddStridedCopyKernels(kernels);
#endif
#ifdef TW_BF16
  AddBFloat16GemmKernels(kernels);
#else
  AddIntegerGemmKernels(kernels);
  AddBlockGemmKernels(kernels);
#endif
  return kernels;
}

}  // namespace

const Kernels& Table() {
  static const Kernels kTable = MakeTable();
  return kTable;
}

}  // namespace tilewire::TW_ISA
