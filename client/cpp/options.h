// The options of a client and of its calls, laid out for designated initializers.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "tilewire/client/info.h"
#include "tilewire/client/requantize.h"
#include "tilewire/client/tensor_view.h"
#include "tilewire/engine/output/math.h"
#include "tilewire/engine/output/stage.h"
#include "tilewire/engine/tensor/quantization.h"
#include "tilewire/engine/tensor/window.h"

namespace tilewire {

// The files are PEM.
struct TlsOptions {
  std::string ca_file;    // Empty trusts the system's roots.
  std::string cert_file;  // With key_file, for mutual TLS.
  std::string key_file;
  std::string server_name;  // The name that the certificate must bear, if not the address's.
};

struct ClientOptions {
  std::string token;
  std::optional<TlsOptions> tls;
  // For calls that set none. It covers all of a call's attempts.
  std::optional<std::chrono::nanoseconds> timeout;
  // How often a call waits and tries again once every replica has been unavailable or busy. The
  // wait doubles from first_backoff to max_backoff, and is never shorter than a server asks.
  int retries = 8;
  std::chrono::milliseconds first_backoff{20};
  std::chrono::milliseconds max_backoff{2000};
  // Put keeps a copy, to upload again to a replica that lacks it.
  bool snapshots = true;
  // Uses shared memory where a server on this host offers it.
  bool shared_memory = true;
  // Calls with more bytes of operands and results than this are streamed.
  int64_t stream_threshold = int64_t{4} << 20;
};

// How far a streamed call has come. A retry starts again from 0.
struct Progress {
  bool sending = true;  // Operands; then results are received.
  int64_t bytes = 0;
  int64_t total_bytes = 0;
};

struct CallOptions {
  std::optional<std::chrono::nanoseconds> timeout;
  // Such as "x-request-id" and "traceparent".
  std::vector<std::pair<std::string, std::string>> metadata;
  // Called after each chunk, on the thread that makes the call.
  std::function<void(const Progress&)> progress;
  // A stop request cancels the call.
  std::stop_token stop;
  // Filled in when a call that computes succeeds.
  CallInfo* info = nullptr;
};

struct ResultOptions {
  ResultLayout out_layout;
  // Receives the result, whose dtype and shape it must have, in its own layout. It may be an
  // operand too. After a failure, an `out` that is no operand holds unspecified values.
  std::optional<Tensor> out;
  CallOptions call;
};

// For products, convolutions and the output pipeline alone. The fields from `dequantize` to
// `out_dtype` are applied to the sums in that order.
struct ProductOptions {
  // Subtracted from 8-bit operands: none, one, or one for each row of a or column of b. In a
  // convolution, a is the image and takes one, and b is the filters and may take one for each.
  std::vector<int32_t> a_zero_points;
  std::vector<int32_t> b_zero_points;

  // Turns integer sums into floats. An integer bias is in the sums' units, and is added first.
  std::optional<DequantizeStage> dequantize;
  double alpha = 1;
  std::optional<TensorView> bias;
  std::optional<int> bias_axis;   // By default a product's columns or a convolution's channels.
  std::optional<TensorView> add;  // Broadcast to the result's shape.
  double beta = 1;                // Scales `add`.
  std::optional<Activation> activation;
  double slope = ActivateStage().slope;  // Of leaky ReLU.
  std::optional<Requantize> requantize;
  std::optional<ClampStage> clamp;
  // Any further stages. A stage, here or in `dequantize`, names a tensor by its position in
  // stage_operands.
  std::vector<Stage> stages;
  std::vector<TensorView> stage_operands;
  // A float type dequantizes integer sums by 1, unless a field above rescales them.
  std::optional<DType> out_dtype;

  std::optional<Math> math;  // By default strict or, in a graph, the graph's.

  // As in ResultOptions.
  ResultLayout out_layout;
  std::optional<Tensor> out;
  CallOptions call;
};

// Each list is empty, has one entry for all spatial axes, or has one for each.
struct Convolution {
  Dims strides;
  std::vector<Padding> pads;
  AutoPad auto_pad = AutoPad::kNone;
  Dims dilations;
  int64_t groups = 1;
  bool channels_last = false;  // Of the image and the result.
};

// Without scales, they and the zero points come from the data's range: for the tensor or, if the
// quantization has an axis, for each index of it.
struct QuantizeTarget {
  DType dtype = DType::kInt8;
  Quantization quantization;
  bool symmetric = false;  // Takes a range that is symmetric about 0.
};

struct RunOptions {
  // By the name of an output, as in ResultOptions.
  std::map<std::string, ResultLayout> out_layouts;
  std::map<std::string, Tensor> out;
  bool profile = false;  // Asks for CallInfo::steps.
  CallOptions call;
};

}  // namespace tilewire
