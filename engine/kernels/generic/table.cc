// The one table that an instruction set exports.
#include "tilewire/engine/kernels/generic/families.h"

#ifdef TW_EXTENSION
namespace tilewire::TW_BASE_ISA {
const Kernels& Table();
}  // namespace tilewire::TW_BASE_ISA
#endif

namespace tilewire::TW_ISA {
namespace {

Kernels MakeTable() {
#ifdef TW_EXTENSION
  // Extensions add only integer instructions.
  Kernels kernels = TW_BASE_ISA::Table();
#else
  Kernels kernels{};
  AddOutputKernels(kernels);
  AddPanelKernels(kernels);
  AddFloatGemmKernels(kernels);
  AddMatVecKernels(kernels);
  AddChannelwiseKernels(kernels);
  AddPlanarKernels(kernels);
  AddPlanar3x3Kernels(kernels);
  AddWinogradKernels(kernels);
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
  AddIntegerGemmKernels(kernels);
  AddBlockGemmKernels(kernels);
  return kernels;
}

}  // namespace

const Kernels& Table() {
  static const Kernels kTable = MakeTable();
  return kTable;
}

}  // namespace tilewire::TW_ISA
