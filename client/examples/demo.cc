// Runs a matrix product and a convolution on a server, checks them, and prints their speed.
//
//   tilewire-demo 127.0.0.1:50051
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <span>
#include <vector>

#include "tilewire/client/client.h"
#include "tilewire/engine/tensor/status.h"

namespace {

using tilewire::Client;
using tilewire::Tensor;

constexpr int kCalls = 20;
constexpr int kCheckedElements = 2000;
constexpr double kTolerance = 1e-3;

Tensor RandomTensor(const tilewire::Dims& shape) {
  std::minstd_rand random(shape.size() + shape[0]);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(tilewire::ElementCount(shape));
  std::ranges::generate(values, [&] { return uniform(random); });
  return {std::move(values), shape};
}

// Compares elements from all over the result with what `expected` gives for their positions.
absl::Status Check(const Tensor& result, const std::function<double(int64_t)>& expected) {
  const std::span<const float> values = result.values<float>();
  for (int64_t i = 0; i < kCheckedElements; ++i) {
    const int64_t position = i * (std::ssize(values) - 1) / (kCheckedElements - 1);
    if (!(std::abs(values[position] - expected(position)) <= kTolerance)) {
      return absl::DataLossError(absl::StrCat("element ", position, " is ", values[position],
                                              " but should be ", expected(position)));
    }
  }
  return absl::OkStatus();
}

// `operation` fills in `info`.
absl::Status Measure(const Client& client, const char* title, const tilewire::Operation& operation,
                     const tilewire::CallInfo& info,
                     const std::function<double(int64_t)>& expected) {
  TW_ASSIGN_OR_RETURN(const Tensor result, client.Execute(operation));
  TW_RETURN_IF_ERROR(tilewire::Annotate(Check(result, expected), title));

  std::vector<double> seconds;
  for (int i = 0; i < kCalls; ++i) {
    const auto start = std::chrono::steady_clock::now();
    TW_RETURN_IF_ERROR(client.Execute(operation).status());
    seconds.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  const double median = seconds[kCalls / 2];
  std::printf("%-36s correct  %7.2f ms a call  %6.1f GFLOP/s  (%s, %s)\n", title, median * 1e3,
              static_cast<double>(info.operations) / median / 1e9, info.algorithm.c_str(),
              Name(info.transport));
  return absl::OkStatus();
}

absl::Status ShowMatMul(const Client& client) {
  constexpr int64_t kRows = 1000;
  constexpr int64_t kSize = 1024;
  const Tensor x = RandomTensor({kRows, kSize});
  const Tensor w = RandomTensor({kSize, kSize});
  const Tensor bias = RandomTensor({kSize});
  const auto expected = [x = x.values<float>(), w = w.values<float>(),
                         bias = bias.values<float>()](int64_t position) {
    const int64_t row = position / kSize;
    const int64_t column = position % kSize;
    double sum = bias[column];
    for (int64_t k = 0; k < kSize; ++k) sum += double{x[row * kSize + k]} * w[k * kSize + column];
    return std::max(sum, 0.0);
  };

  TW_ASSIGN_OR_RETURN(const tilewire::Resident weights, client.Put(w));
  tilewire::CallInfo info;
  const auto product = tilewire::Operation::MatMul(
      x, weights,
      {.bias = bias, .activation = tilewire::Activation::kRelu, .call = {.info = &info}});
  return Measure(client, "matmul 1000x1024x1024, bias, ReLU", product, info, expected);
}

absl::Status ShowConv(const Client& client) {
  constexpr int64_t kSide = 56;
  constexpr int64_t kChannels = 64;
  constexpr int64_t kTaps = 9;
  const Tensor x = RandomTensor({1, kSide, kSide, kChannels});
  const Tensor w = RandomTensor({kChannels, kChannels, 3, 3});
  const auto expected = [x = x.values<float>(), w = w.values<float>()](int64_t position) {
    const int64_t filter = position % kChannels;
    double sum = 0;
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      const int64_t row = position / kChannels / kSide + tap / 3 - 1;
      const int64_t column = position / kChannels % kSide + tap % 3 - 1;
      if (row < 0 || row >= kSide || column < 0 || column >= kSide) continue;
      for (int64_t c = 0; c < kChannels; ++c) {
        sum += double{x[(row * kSide + column) * kChannels + c]} *
               w[(filter * kChannels + c) * kTaps + tap];
      }
    }
    return sum;
  };

  TW_ASSIGN_OR_RETURN(const tilewire::Resident filters, client.Put(w));
  tilewire::CallInfo info;
  const auto conv = tilewire::Operation::Conv(x, filters, {.pads = {{1, 1}}, .channels_last = true},
                                              {.call = {.info = &info}});
  return Measure(client, "conv 56x56, 64 to 64 channels, 3x3", conv, info, expected);
}

absl::Status Run(const char* address) {
  TW_ASSIGN_OR_RETURN(const Client client, Client::Connect(address));
  TW_ASSIGN_OR_RETURN(const tilewire::ServerInfo server, client.GetInfo());
  std::printf("Tilewire %s at %s: %s, %d threads. Times are whole round trips.\n",
              server.version.c_str(), address, server.isa.c_str(), server.threads);
  TW_RETURN_IF_ERROR(ShowMatMul(client));
  return ShowConv(client);
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? Run(argv[1]) : tilewire::Invalid("usage: tilewire-demo ADDRESS");
  if (!status.ok())
    std::fprintf(stderr, "tilewire-demo: %s\n", std::string(status.message()).c_str());
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}
