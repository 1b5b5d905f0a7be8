// The commands that write one tensor to a file.
#include <functional>
#include <iostream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "absl/strings/match.h"
#include "tilewire/cli/commands.h"
#include "tilewire/cli/npy.h"
#include "tilewire/cli/op_options.h"
#include "tilewire/cli/operands.h"
#include "tilewire/cli/reports.h"
#include "tilewire/cli/values.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::cli {
namespace {

// An op whose operands have been read, and whose result's layout is still open.
using OpenOperation = std::function<Operation(ResultOptions)>;

ProductOptions With(ProductOptions options, ResultOptions result) {
  options.out_layout = std::move(result.out_layout);
  options.call = std::move(result.call);
  return options;
}

absl::StatusOr<OpenOperation> ReadProduct(const Invocation& invocation, const TensorView& x) {
  const Arguments& arguments = invocation.arguments;
  TW_ASSIGN_OR_RETURN(const ProductOptions options, ToProductOptions(invocation.client, arguments));
  if (arguments.command == "requantize") {
    return [=](ResultOptions result) {
      return Operation::Requantize(x, With(options, std::move(result)));
    };
  }
  TW_ASSIGN_OR_RETURN(const TensorView w, OpenOperand(invocation.client, arguments.second));
  if (arguments.command == "matmul") {
    return [=](ResultOptions result) {
      return Operation::MatMul(x, w, With(options, std::move(result)));
    };
  }
  TW_ASSIGN_OR_RETURN(const Convolution convolution, ToConvolution(arguments.conv));
  return [=](ResultOptions result) {
    return Operation::Conv(x, w, convolution, With(options, std::move(result)));
  };
}

absl::StatusOr<OpenOperation> ReadPacking(const Arguments& arguments, const TensorView& x) {
  const TilingArguments& t = arguments.tiling;
  Tiling tiling;
  if (arguments.command == "pack") {
    TW_ASSIGN_OR_RETURN(tiling, ParseTile("--tile", t.tile));
    TW_ASSIGN_OR_RETURN(tiling.outer_shape, ParseDims("--outer-shape", t.outer_shape));
  }
  tiling.transpose_inner = t.transpose_inner;
  tiling.transpose_outer = t.transpose_outer;
  if (arguments.command == "pack") {
    TW_ASSIGN_OR_RETURN(const Scalar pad, ParseScalar("--pad-value", t.pad_value));
    return [=](ResultOptions result) { return Operation::Pack(x, tiling, pad, std::move(result)); };
  }
  TW_ASSIGN_OR_RETURN(const Dims shape, ParseDims("--shape", arguments.shape));
  return
      [=](ResultOptions result) { return Operation::Unpack(x, shape, tiling, std::move(result)); };
}

absl::StatusOr<QuantizeTarget> ReadTarget(const QuantizationArguments& q, DType usual) {
  QuantizeTarget target{.symmetric = q.symmetric};
  TW_ASSIGN_OR_RETURN(target.dtype, ParseDTypeOr("--dtype", q.dtype, usual));
  TW_ASSIGN_OR_RETURN(target.quantization, ToQuantization(q));
  return target;
}

absl::StatusOr<OpenOperation> ReadOperation(const Invocation& invocation, const TensorView& x) {
  const Arguments& arguments = invocation.arguments;
  const std::string& op = arguments.command;
  if (op == "pack" || op == "unpack") return ReadPacking(arguments, x);
  if (op == "materialize") {
    return [=](ResultOptions result) { return Operation::Materialize(x, std::move(result)); };
  }
  if (op == "quantize") {
    TW_ASSIGN_OR_RETURN(const QuantizeTarget target,
                        ReadTarget(arguments.quantization, DType::kInt8));
    return [=](ResultOptions result) { return Operation::Quantize(x, target, std::move(result)); };
  }
  if (op == "dequantize") {
    TW_ASSIGN_OR_RETURN(const QuantizeTarget target,
                        ReadTarget(arguments.quantization, DType::kFloat32));
    return [=](ResultOptions result) {
      return Operation::Dequantize(x, target.quantization, target.dtype, std::move(result));
    };
  }
  return ReadProduct(invocation, x);
}

absl::StatusOr<ResultOptions> ReadResultOptions(
    const Invocation& invocation, const std::function<absl::StatusOr<int>()>& find_rank) {
  const Arguments& arguments = invocation.arguments;
  ResultOptions options{.call = invocation.call};
  if (!arguments.out_tile.empty()) {
    TW_ASSIGN_OR_RETURN(options.out_layout, ParseTile("--out-tile", arguments.out_tile));
  } else if (arguments.out_order == "F") {
    TW_ASSIGN_OR_RETURN(const int rank, find_rank());
    Dims axes(rank);
    std::iota(axes.rbegin(), axes.rend(), 0);
    options.out_layout = OrderedLayout{axes};
  } else if (!arguments.out_order.empty() && arguments.out_order != "C") {
    return BadValue("--out-order", arguments.out_order, "C or F");
  }
  return options;
}

absl::Status Write(const std::string& path, const Tensor& tensor) {
  TW_ASSIGN_OR_RETURN(internal::StagedFile file, StageNpy(path, tensor));
  return file.Commit();
}

// Prints the parameters, which the integers are useless without. Blocks carry theirs.
absl::StatusOr<Tensor> Quantize(const Invocation& invocation, const TensorView& x,
                                const ResultOptions& options) {
  TW_ASSIGN_OR_RETURN(const QuantizeTarget target,
                      ReadTarget(invocation.arguments.quantization, DType::kInt8));
  if (IsBlockFormat(target.dtype)) {
    if (target.quantization != Quantization() ||
        !std::holds_alternative<RowMajorLayout>(options.out_layout)) {
      return Invalid(Name(target.dtype), " has its own scales and layout");
    }
    const auto* file = std::get_if<Tensor>(&x.source());
    TW_ASSIGN_OR_RETURN(const Tensor weights, file != nullptr && x.steps().empty()
                                                  ? *file
                                                  : invocation.client.Materialize(x, options));
    return QuantizeWeights(weights, target.dtype);
  }
  TW_ASSIGN_OR_RETURN(Client::Quantized result, invocation.client.Quantize(x, target, options));
  const Quantization& used = result.quantization;
  nlohmann::json json = {{"scales", used.scales}, {"zero_points", used.zero_points}};
  if (used.axis) json["axis"] = *used.axis;
  (invocation.arguments.output == "-" ? std::cerr : std::cout) << json << "\n";
  return std::move(result.values);
}

// Where the server advises a cast, says which of this command's options makes one.
absl::Status WithCastOptions(const absl::Status& status, const std::string& command) {
  if (!absl::StrContains(status.message(), "; cast ")) return status;
  const char* options = command == "matmul" ? "--a-as or --b-as"
                        : command == "conv" ? "--x-as or --w-as"
                                            : "--as";
  return Reworded(status, absl::StrCat(status.message(), "; ", options, " casts an operand"));
}

absl::Status ComputeOp(const Invocation& invocation) {
  const auto& [arguments, client, call] = invocation;
  TW_ASSIGN_OR_RETURN(const TensorView x, OpenOperand(client, arguments.first));
  TW_ASSIGN_OR_RETURN(const OpenOperation operation, ReadOperation(invocation, x));
  const auto find_rank = [&]() -> absl::StatusOr<int> {
    TW_ASSIGN_OR_RETURN(CallPlan plan, invocation.client.Explain(operation({})));
    return plan.results["result"].rank();
  };
  TW_ASSIGN_OR_RETURN(ResultOptions options, ReadResultOptions(invocation, find_rank));
  if (arguments.explain) return PrintPlan(client.Explain(operation(options)));

  CallInfo info;
  options.call.info = &info;
  TW_ASSIGN_OR_RETURN(const Tensor result, arguments.command == "quantize"
                                               ? Quantize(invocation, x, options)
                                               : client.Execute(operation(options)));
  if (arguments.verbose && !info.replica.empty()) PrintCall(info);
  return Write(arguments.output, result);
}

}  // namespace

absl::Status RunOp(const Invocation& invocation) {
  return WithCastOptions(ComputeOp(invocation), invocation.arguments.command);
}

absl::Status Get(const Invocation& invocation) {
  const auto& [arguments, client, call] = invocation;
  TW_ASSIGN_OR_RETURN(const std::string handle, WholeHandle(client, arguments.first.source));
  TW_ASSIGN_OR_RETURN(const Resident resident, client.LookUp(handle, call));
  const auto find_rank = [&] { return static_cast<int>(resident.shape().size()); };
  TW_ASSIGN_OR_RETURN(const ResultOptions options, ReadResultOptions(invocation, find_rank));
  TW_ASSIGN_OR_RETURN(const Tensor tensor, client.Get(resident, options));
  return Write(arguments.output, tensor);
}

}  // namespace tilewire::cli
