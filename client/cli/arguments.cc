// Declares the commands and their options to CLI11.
#include "tilewire/cli/arguments.h"

#include <CLI/CLI.hpp>
#include <iostream>

namespace tilewire::cli {
namespace {

constexpr int kUsageError = 2;

constexpr char kFooter[] =
    R"(An operand is a .npy file, FILE.npz:NAME, FILE.safetensors:NAME, or @HANDLE for a resident tensor.
A LIST is numbers with commas between them, or a .npy file. A file named - is standard input or output.
`tilewire COMMAND --help` shows a command's options.

Examples:
  tilewire models
  tilewire run resnet18 image.npy -o logits.npy
  tilewire matmul a.npy b.npy --bias bias.npy --activation relu -o c.npy
  tilewire matmul x.npy @$(tilewire put w.npy --as q4_0) --transpose-b -o y.npy
  tilewire conv x.npy w.npy --strides 2 --pads same_upper -o y.npy
  tilewire explain matmul a.npy b.npy
  tilewire load --shape 1,4096,4096 --concurrency 16)";

constexpr char kViewFooter[] = R"(STEPS are applied in order, with spaces between them:
  T  reshape(2,-1)  permute(1,0)  expand(4,2,6)  flip(0)  slice(::2,:,1:-1)
  pad(0:0,1:2,value=7)   amounts before:after on each axis; a negative one crops
  tiled(R,C[,inner][,outer])   first, reads the tiles from `pack` as their matrix)";

// Adds options to one command, under one heading.
class Section {
 public:
  Section(CLI::App& app, const char* heading) : app_(app), heading_(heading) {}

  template <typename T>
  CLI::Option* Add(const std::string& name, const char* type, T& value, const std::string& help) {
    return app_.add_option(name, value, help)->type_name(type)->group(heading_);
  }
  CLI::Option* Flag(const std::string& name, bool& value, const std::string& help) {
    return app_.add_flag(name, value, help)->group(heading_);
  }

 private:
  CLI::App& app_;
  const char* heading_;
};

void AddConnection(CLI::App& app, ConnectionArguments& c) {
  Section s(app, "Connection");
  s.Add("-s,--server", "ADDRESS", c.server, "HOST:PORT or unix:PATH, or several with commas")
      ->envname("TILEWIRE_SERVER")
      ->capture_default_str();
  s.Add("--timeout", "TIME", c.timeout, "Give up after this long, such as 500ms or 2m")
      ->envname("TILEWIRE_TIMEOUT");
  s.Add("--retries", "N", c.retries,
        "Retries while no server is available (8; 0 for health and load)")
      ->envname("TILEWIRE_RETRIES");
  s.Flag("--no-shared-memory", c.no_shared_memory, "Send everything through the socket")
      ->envname("TILEWIRE_NO_SHARED_MEMORY");
  s.Add("--request-id", "ID", c.request_id, "What the server's log calls the request");
  s.Add("--token", "TOKEN", c.token, "A bearer token; other users can see it on a command line")
      ->envname("TILEWIRE_TOKEN");
  s.Add("--token-file", "FILE", c.token_file, "A file with one bearer token")
      ->envname("TILEWIRE_CLIENT_TOKEN_FILE");
  s.Flag("--tls", c.tls, "Use TLS; any --tls-* option implies it")->envname("TILEWIRE_CLIENT_TLS");
  s.Add("--tls-ca", "FILE", c.tls_ca, "Trust these certificates, not the system's")
      ->envname("TILEWIRE_CLIENT_TLS_CA");
  s.Add("--tls-cert", "FILE", c.tls_cert, "The client's certificate, for mutual TLS")
      ->envname("TILEWIRE_CLIENT_TLS_CERT");
  s.Add("--tls-key", "FILE", c.tls_key, "Its private key")->envname("TILEWIRE_CLIENT_TLS_KEY");
  s.Add("--tls-server-name", "NAME", c.tls_server_name, "The name in the server's certificate")
      ->envname("TILEWIRE_CLIENT_TLS_SERVER_NAME");
}

// Beside a second operand, the options' names start with the operand's.
void AddOperand(CLI::App& app, const std::string& name, const std::string& help,
                OperandArguments& operand, bool alone = true) {
  app.add_option(name, operand.source, help)->type_name("OPERAND")->required();
  const std::string prefix = alone ? "--" : "--" + name + "-";
  Section s(app, "Operands");
  s.Add(prefix + "as", "DTYPE", operand.as,
        "Cast to this type, floats also to q8_0 or q4_0; or read uint8 as GGUF blocks");
  s.Add(prefix + "view", "STEPS", operand.view, "See " + name + " through view steps");
  s.Flag(alone ? "--transpose" : "--transpose-" + name, operand.transpose,
         "Then swap its last two axes");
  if (!alone)
    s.Add(prefix + "zero-point", "LIST", operand.zero_points, "Subtracted from 8-bit " + name);
  app.footer(kViewFooter);
}

void AddRequantize(CLI::App& app, PipelineArguments& p) {
  RequantizeArguments& r = p.requantize;
  Section s(app, "Integer sums");
  auto* scale = s.Add("--scale", "LIST", r.scales, "Requantize by M: one, or one for each channel");
  auto* fixed = s.Add("--multiplier", "LIST", r.multipliers, "Or by Q, in M = Q * 2^(e - 31)")
                    ->excludes(scale);
  fixed->needs(s.Add("--exponent", "LIST", r.exponents, "e")->needs(fixed));
  auto* like = s.Add("--like", "RUNTIME", r.like, "Or as gemmlowp, tflite or onnxruntime would")
                   ->excludes(scale, fixed);
  like->needs(s.Add("--input-scale", "X", r.input_scale, "The first operand's scale")->needs(like));
  like->needs(
      s.Add("--weight-scale", "LIST", r.weight_scales, "The second operand's")->needs(like));
  like->needs(s.Add("--output-scale", "X", r.output_scale, "The result's")->needs(like));
  s.Add("--zero-point", "N", r.zero_point, "Added after rounding");
  s.Add("--rounding", "MODE", r.rounding, "float (ONNX Runtime), double (gemmlowp) or single");
  s.Add("--min", "N", r.min, "The least requantized value");
  s.Add("--max", "N", r.max, "The greatest");
  s.Add("--dequantize", "LIST", p.dequantize, "Turn the sums into floats by these scales");
  s.Add("--scale-axis", "AXIS", p.scale_axis,
        "The axis of these lists, if not columns or channels");
  auto* integer = s.Add("--integer-multiplier", "LIST", p.integer_multipliers,
                        "gemmlowp's (sum + offset) * multiplier / 2^shift");
  s.Add("--integer-offset", "LIST", p.integer_offsets, "Its offset")->needs(integer);
  s.Add("--integer-shift", "N", p.integer_shift, "Its shift")->needs(integer);
  s.Add("--fixed-point-tanh", "ZERO,ONE", p.fixed_point_tanh,
        "gemmlowp's tanh: zero and amplitude");
  s.Flag("--truncate", p.truncate, "Keep the low bits in the cast to --out-dtype");
}

void AddMath(CLI::App& app, PipelineArguments& p) {
  app.add_option("--math", p.math, "strict (the same bits everywhere; the default) or fast")
      ->type_name("MODE");
}

void AddPipeline(CLI::App& app, PipelineArguments& p) {
  Section s(app, "Output stages");
  s.Add("--alpha", "X", p.alpha, "Multiply the sums");
  auto* bias = s.Add("--bias", "OPERAND", p.bias, "Add a vector");
  s.Add("--bias-axis", "AXIS", p.bias_axis, "Its axis, if not columns or channels")->needs(bias);
  auto* add = s.Add("--add", "OPERAND", p.add, "Add a tensor, broadcast to the result");
  s.Add("--beta", "X", p.beta, "Multiply that tensor first")->needs(add);
  auto* activation =
      s.Add("--activation", "NAME", p.activation,
            "relu, relu6, leaky_relu, sigmoid, tanh, gelu, gelu_tanh, silu or hard_swish");
  s.Add("--slope", "X", p.slope, "Of leaky_relu (0.01)")->needs(activation);
  s.Add("--clamp", "LOW,HIGH", p.clamp, "Bound the result; -inf and inf leave a side open");
  s.Add("--out-dtype", "DTYPE", p.out_dtype, "The result's type (int8 after requantizing)");
  AddRequantize(app, p);
}

void AddConvolution(CLI::App& app, ConvArguments& c) {
  Section s(app, "Convolution");
  s.Add("--strides", "LIST", c.strides, "One, or one for each spatial axis");
  s.Add("--pads", "PADS", c.pads,
        "Likewise, each N or BEFORE:AFTER; or valid, same_upper, same_lower");
  s.Add("--dilations", "LIST", c.dilations, "One, or one for each spatial axis");
  s.Add("--groups", "N", c.groups, "Independent groups of channels");
  s.Flag("--channels-last", c.channels_last, "The image and the result have their channels last");
}

void AddTransposes(Section& s, TilingArguments& t) {
  s.Flag("--transpose-inner", t.transpose_inner, "Each tile is stored column by column");
  s.Flag("--transpose-outer", t.transpose_outer, "The tiles are ordered column by column");
}

void AddQuantization(CLI::App& app, QuantizationArguments& q, const char* dtypes) {
  Section s(app, "Quantization");
  s.Add("--dtype", "DTYPE", q.dtype, dtypes);
  s.Add("--scale", "LIST", q.scales, "One, or one for each index of the axis");
  s.Add("--zero-point", "LIST", q.zero_points, "Likewise");
  s.Add("--axis", "AXIS", q.axis, "The axis that the lists run along");
}

class Commands {
 public:
  Commands(CLI::App& parent, Arguments& arguments, bool explain)
      : parent_(parent), a_(arguments), explain_(explain) {}

  // Those that `explain` takes too.
  void AddOps() {
    AddProducts();
    AddLayouts();
    AddConversions();
    AddRun();
  }

  void AddStore() {
    AddOperand(Add("put", "Make a tensor resident, and print its handle"), "x", "The tensor",
               a_.first);
    CLI::App& get = Add("get", "Fetch a resident tensor");
    get.add_option("handle", a_.first.source, "As `put` printed it")->required();
    AddOutput(get);
    AddJson(Add("list", "List the resident tensors and the loaded programs"));
    Add("delete", "Drop resident tensors or programs")
        .add_option("handles", a_.handles, "As `put` printed them")
        ->required();
  }

  void AddServer() {
    AddJson(Add("models", "List the served models, with their inputs and outputs"));
    AddJson(Add("info", "Describe the server and its limits"));
    Add("health", "Exit with 0 only if the server is serving")
        .add_option("--service", a_.service, "liveness or readiness (the default)")
        ->type_name("NAME");
    AddLoad();
  }

 private:
  CLI::App& Add(const std::string& name, const char* help) {
    CLI::App& app = *parent_.add_subcommand(name, help);
    app.footer("`tilewire --help` shows the options for the connection.");
    app.callback([&arguments = a_, name, explain = explain_] {
      arguments.command = name;
      arguments.explain = explain;
    });
    return app;
  }

  void AddJson(CLI::App& app) { app.add_flag("--json", a_.json, "Print JSON"); }

  void AddOutput(CLI::App& app) {
    Section s(app, "Result");
    s.Add("-o,--output", "FILE", a_.output,
          "The .npy file to write, which a failure leaves as it was")
        ->required(!explain_);
    auto* order = s.Add("--out-order", "ORDER", a_.out_order, "C (row-major; the default) or F");
    s.Add("--out-tile", "ROWS,COLUMNS", a_.out_tile, "Write the result as tiles")->excludes(order);
  }

  CLI::App& AddOp(const char* name, const char* help) {
    CLI::App& app = Add(name, help);
    AddOutput(app);
    return app;
  }

  void AddProducts() {
    CLI::App& matmul = AddOp("matmul", "Multiply matrices, as numpy.matmul does");
    AddOperand(matmul, "a", "[..., M, K] or [K]", a_.first, false);
    AddOperand(matmul, "b", "[..., K, N] or [K]; blocks are [N, K] and need --transpose-b",
               a_.second, false);
    AddMath(matmul, a_.pipeline);
    AddPipeline(matmul, a_.pipeline);

    CLI::App& conv = AddOp("conv", "Convolve images with filters, in 1, 2 or 3 dimensions");
    AddOperand(conv, "x", "[batch, channels, ...spatial]", a_.first, false);
    AddOperand(conv, "w", "[output channels, channels / groups, ...kernel]", a_.second, false);
    AddMath(conv, a_.pipeline);
    AddConvolution(conv, a_.conv);
    AddPipeline(conv, a_.pipeline);
  }

  void AddLayouts() {
    CLI::App& pack = AddOp("pack", "Cut the last two axes into tiles");
    AddOperand(pack, "x", "[..., R, C]", a_.first);
    Section tiles(pack, "Tiles");
    tiles.Add("--tile", "ROWS,COLUMNS", a_.tiling.tile, "The size of a tile")->required();
    AddTransposes(tiles, a_.tiling);
    tiles.Add("--outer-shape", "R,C", a_.tiling.outer_shape, "More tiles than cover the matrix");
    tiles.Add("--pad-value", "X", a_.tiling.pad_value, "What the spare positions hold (0)");

    CLI::App& unpack = AddOp("unpack", "Join tiles into a matrix");
    AddOperand(unpack, "x", "The tiles", a_.first);
    Section matrix(unpack, "Tiles");
    matrix.Add("--shape", "LIST", a_.shape, "The result's shape")->required();
    AddTransposes(matrix, a_.tiling);

    AddOperand(AddOp("materialize", "Write out the elements of a view"), "x", "The tensor",
               a_.first);
  }

  void AddConversions() {
    CLI::App& quantize =
        AddOp("quantize", "Turn floats into integers or blocks; without --scale, by their range");
    AddOperand(quantize, "x", "Floats", a_.first);
    AddQuantization(quantize, a_.quantization, "int8 (the default), uint8, int16, q8_0 or q4_0");
    Section(quantize, "Quantization")
        .Flag("--symmetric", a_.quantization.symmetric, "Take a range that is symmetric about 0");

    CLI::App& dequantize = AddOp("dequantize", "Turn integers or blocks into floats");
    AddOperand(dequantize, "x", "Integers, or blocks with --as", a_.first);
    AddQuantization(dequantize, a_.quantization, "The result's float type (float32)");

    CLI::App& requantize = AddOp("requantize", "Run the output stages on int32 sums");
    AddOperand(requantize, "x", "The sums", a_.first);
    AddPipeline(requantize, a_.pipeline);
  }

  void AddRun() {
    CLI::App& run = Add("run", "Run a served model, a saved program or an ONNX model");
    run.add_option("program", a_.run.program,
                   "A served model, a saved program, or a file named *.onnx")
        ->type_name("NAME|FILE")
        ->required();
    run.add_option("inputs", a_.run.inputs,
                   "NAME= may be left out for a lone input, or an archive of them")
        ->type_name("NAME=OPERAND");
    run.add_option("--as", a_.run.casts, "Cast an input to this type; NAME= likewise")
        ->type_name("NAME=DTYPE")
        ->allow_extra_args(false);
    run.add_option("-o,--output", a_.run.outputs, "Once for each output to keep; NAME= likewise")
        ->type_name("NAME=FILE")
        ->allow_extra_args(false)
        ->required(!explain_);
    run.add_option("--model-version", a_.run.model_version, "Of a served model (the highest)")
        ->type_name("N")
        ->check(CLI::PositiveNumber);
    run.add_flag("--profile", a_.run.profile, "Print each step's time");
    run.add_option("--math", a_.run.math, "For ONNX: strict (the default) or fast")
        ->type_name("MODE");
    run.add_option("--shape", a_.run.shapes, "For ONNX: fix an input's open lengths")
        ->type_name("NAME=LENGTHS")
        ->allow_extra_args(false);
    run.add_option("--constant", a_.run.constants, "For ONNX: fix an input, to JSON or a .npy file")
        ->type_name("NAME=VALUE")
        ->allow_extra_args(false);
  }

  void AddLoad() {
    LoadArguments& l = a_.load;
    CLI::App& load = Add("load", "Generate load, and report throughput, latency and phases");
    AddJson(load);
    Section work(load, "Work");
    work.Add("--op", "OP", l.op, "matmul or conv")->capture_default_str();
    work.Add("--shape", "LIST", a_.shape,
             "M,N,K of a product, or the shape of a convolution's images")
        ->required();
    work.Add("--dtype", "DTYPE", l.dtype, "The weights': a float type, int8 or a block format")
        ->capture_default_str();
    work.Flag("--inline-weights", l.inline_weights, "Send the weights with every call");
    AddMath(load, a_.pipeline);
    AddConvolution(load, a_.conv);
    Section conv(load, "Convolution");
    conv.Add("--filters", "N", l.filters, "Output channels")->capture_default_str();
    conv.Add("--kernel", "N", l.kernel, "The kernel's size on each axis")->capture_default_str();
    Section pace(load, "Pace");
    pace.Add("-c,--concurrency", "N", l.concurrency,
             "Calls in flight (1, or at most 64 with --rate)");
    pace.Add("--rate", "X", l.rate, "Calls a second; latency counts from when each was due");
    auto* duration =
        pace.Add("--duration", "TIME", l.duration, "How long to run")->capture_default_str();
    pace.Add("--calls", "N", l.calls, "Or how many calls to make")->excludes(duration);
  }

  CLI::App& parent_;
  Arguments& a_;
  bool explain_;
};

}  // namespace

std::variant<Arguments, int> ParseCommandLine(int argc, const char* const* argv) {
  Arguments arguments;
  CLI::App app("Runs matrix products, convolutions and programs on a Tilewire server.", "tilewire");
  app.fallthrough()->require_subcommand(0, 1)->footer(kFooter);
  app.get_formatter()->column_width(34);
#if CLI11_VERSION_MAJOR * 100 + CLI11_VERSION_MINOR >= 206
  app.get_formatter()->enable_footer_formatting(false);  // The footers have columns.
#endif
  app.set_version_flag("--version", "tilewire " TILEWIRE_VERSION);
  app.add_flag("-v,--verbose", arguments.verbose, "Say how the call ran and where its time went");
  app.add_option("--progress", arguments.progress,
                 "Show long transfers: auto (on a terminal), always or never")
      ->type_name("WHEN");
  AddConnection(app, arguments.connection);

  Commands commands(app, arguments, /*explain=*/false);
  commands.AddOps();
  CLI::App& explain = *app.add_subcommand("explain", "Show the plan of any command above");
  explain.require_subcommand(1)->footer("The command takes its usual arguments, but needs no -o.");
  Commands(explain, arguments, /*explain=*/true).AddOps();
  commands.AddStore();
  commands.AddServer();

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  if (!arguments.command.empty()) return arguments;
  std::cerr << app.help();
  return kUsageError;
}

}  // namespace tilewire::cli
