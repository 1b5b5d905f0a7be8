// The families of kernels. Each is one file in this folder, and fills its part of the table.
#pragma once

#include "tilewire/engine/kernels/kernels.h"

namespace tilewire::TW_ISA {

const Kernels& Table();

void AddOutputKernels(Kernels& kernels);
void AddActivationKernels(Kernels& kernels);
void AddPanelKernels(Kernels& kernels);
void AddFloatGemmKernels(Kernels& kernels);
void AddSparseGemmKernels(Kernels& kernels);
void AddIntegerGemmKernels(Kernels& kernels);
void AddBlockGemmKernels(Kernels& kernels);
void AddBFloat16GemmKernels(Kernels& kernels);
void AddMatVecKernels(Kernels& kernels);
void AddChannelwiseKernels(Kernels& kernels);
void AddSlidingKernels(Kernels& kernels);
void AddPlanarKernels(Kernels& kernels);
void AddPlanar3x3Kernels(Kernels& kernels);
void AddWinogradKernels(Kernels& kernels);
void AddIntegerWinogradKernels(Kernels& kernels);
void AddCopyKernels(Kernels& kernels);
void AddElementKernels(Kernels& kernels);
void AddUnaryKernels(Kernels& kernels);
void AddPairwiseKernels(Kernels& kernels);
void AddAsTypeKernels(Kernels& kernels);
void AddLineKernels(Kernels& kernels);
void AddAttentionKernels(Kernels& kernels);
void AddReduceKernels(Kernels& kernels);
void AddReduceRowKernels(Kernels& kernels);
void AddStridedCopyKernels(Kernels& kernels);

}  // namespace tilewire::TW_ISA

// The functions that other families call directly. An extension of an instruction set takes these
// from its base.
namespace tilewire::TW_BASE_ISA {

void FinishBlock(DType dtype, ConstRows sums, const Block& block, const BlockOutput& output);
void ActivateRows(const KernelStage& stage, DType dtype, MutableRows rows, int64_t count,
                  int64_t columns);
void ConvertElements(DType from, const std::byte* in, DType to, std::byte* out, int64_t count);
void TransposeElements(int64_t element_bytes, const std::byte* in, int64_t in_stride,
                       std::byte* out, int64_t out_stride, int64_t rows, int64_t columns);

}  // namespace tilewire::TW_BASE_ISA
