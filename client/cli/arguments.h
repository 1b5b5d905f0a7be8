// What the command line says, before any file is read. An empty string is an option left out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace tilewire::cli {

struct ConnectionArguments {
  std::string server = "127.0.0.1:50051";
  std::string token;
  std::string token_file;
  bool tls = false;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  std::string tls_server_name;
  std::string timeout;
  std::optional<int> retries;
  bool no_shared_memory = false;
  std::string request_id;
};

struct OperandArguments {
  std::string source;  // A file, ARCHIVE:NAME or @HANDLE.
  std::string as;
  std::string view;
  bool transpose = false;
  std::string zero_points;
};

struct RequantizeArguments {
  std::string scales;
  std::string multipliers;
  std::string exponents;
  std::string like;
  double input_scale = 1;
  std::string weight_scales;
  double output_scale = 1;
  int zero_point = 0;
  std::string rounding;
  std::optional<int> min;
  std::optional<int> max;
};

struct PipelineArguments {
  std::string dequantize;
  double alpha = 1;
  std::string bias;
  std::optional<int> bias_axis;
  std::string add;
  double beta = 1;
  std::string activation;
  std::optional<double> slope;
  std::string clamp;
  RequantizeArguments requantize;
  std::optional<int> scale_axis;
  std::string integer_offsets;
  std::string integer_multipliers;
  int integer_shift = 0;
  std::string fixed_point_tanh;
  bool truncate = false;
  std::string out_dtype;
  std::string math;
};

struct ConvArguments {
  std::string strides;
  std::string pads;
  std::string dilations;
  int groups = 1;
  bool channels_last = false;
};

struct TilingArguments {
  std::string tile;
  bool transpose_inner = false;
  bool transpose_outer = false;
  std::string outer_shape;
  std::string pad_value;
};

struct QuantizationArguments {
  std::string dtype;
  std::string scales;
  std::string zero_points;
  std::optional<int> axis;
  bool symmetric = false;
};

struct RunArguments {
  std::string program;
  std::vector<std::string> inputs;   // NAME=SOURCE.
  std::vector<std::string> casts;    // NAME=DTYPE.
  std::vector<std::string> outputs;  // NAME=FILE.
  bool profile = false;
  int64_t model_version = 0;
  // These three go to the converter.
  std::string math;
  std::vector<std::string> shapes;
  std::vector<std::string> constants;
};

struct LoadArguments {
  std::string op = "matmul";
  std::string dtype = "float32";
  int filters = 64;
  int kernel = 3;
  bool inline_weights = false;
  std::optional<int> concurrency;
  std::optional<double> rate;
  std::string duration = "5s";
  std::optional<int> calls;
};

struct Arguments {
  std::string command;
  bool explain = false;  // Plans the command in place of running it.
  ConnectionArguments connection;
  std::string progress = "auto";
  bool verbose = false;
  bool json = false;

  OperandArguments first;
  OperandArguments second;
  std::string shape;
  PipelineArguments pipeline;
  ConvArguments conv;
  TilingArguments tiling;
  QuantizationArguments quantization;
  RunArguments run;
  LoadArguments load;
  std::vector<std::string> handles;
  std::string service;

  std::string output;
  std::string out_order;
  std::string out_tile;
};

// The arguments, or the status to exit with once help or a mistake has been printed.
std::variant<Arguments, int> ParseCommandLine(int argc, const char* const* argv);

}  // namespace tilewire::cli
