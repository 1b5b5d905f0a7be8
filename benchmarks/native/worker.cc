// Parses command lines, and times jobs for a person or for the driver.
#include "tilewire/benchmarks/native/worker.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace tilewire::bench {
namespace {

// Adds the subcommands `matmul` and `conv`, which fill in `work`.
void AddWorkCommands(CLI::App& app, Work& work) {
  const auto positive = [](CLI::App* to, const char* name, auto& value, const char* help) {
    return to->add_option(name, value, help)->check(CLI::PositiveNumber);
  };
  CLI::App* matmul = app.add_subcommand("matmul", "Time a product");
  const auto set_shape = [&work](const Lengths& shape) {
    std::tie(work.m, work.n, work.k) = std::tie(shape[0], shape[1], shape[2]);
  };
  matmul->add_option_function<Lengths>("shape", set_shape, "MxNxK")
      ->delimiter('x')
      ->expected(3)
      ->check(CLI::PositiveNumber)
      ->required();

  CLI::App* conv = app.add_subcommand("conv", "Time a padded convolution");
  conv->callback([&work] { work.conv = true; });
  positive(conv, "image", work.image, "Such as 56x56")->delimiter('x')->required();
  positive(conv, "--channels", work.channels, "Of the input")->required();
  positive(conv, "--outputs", work.outputs, "Channels of the result")->required();
  positive(conv, "--kernel", work.kernel, "Taps along each axis");
  positive(conv, "--stride", work.stride, "Along each axis");
  positive(conv, "--dilation", work.dilation, "Along each axis");
  positive(conv, "--groups", work.groups, "Of channels");
  conv->add_flag("--channels-last", work.channels_last, "In the input and the result");

  const std::map<std::string, Type> types = {
      {"f32", Type::kF32}, {"bf16", Type::kBf16}, {"int8", Type::kInt8}, {"q4_0", Type::kQ4}};
  for (CLI::App* command : {matmul, conv}) {
    command->fallthrough();
    command->add_option("--type", work.type, "f32, bf16, int8 or q4_0")
        ->transform(CLI::CheckedTransformer(types).description(""));
    command->add_flag("--resident,!--inline", work.resident, "Whether weights are packed ahead");
    positive(command, "--batch", work.batch, "Matrices or images");
    positive(command, "--threads", work.threads, "1 by default");
  }
  app.require_subcommand(1);
}

double Time(const Job& job, int64_t calls) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t call = 0; call < calls; ++call) job.run();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// One piece of work, and the jobs that have been prepared for it.
class Bench {
 public:
  Bench(const Program& program, Work work, Operands operands)
      : program_(program), work_(std::move(work)), operands_(std::move(operands)) {}

  const std::optional<Job>& Prepare(const std::string& method) {
    Slot& slot = slots_[method];
    slot.result = Memory(4 * work_.ResultElements());
    slot.job = program_.methods.at(method)({work_, operands_, slot.result.data()});
    return slot.job;
  }

  const Job& JobOf(const std::string& method) const {
    const std::optional<Job>& job = slots_.at(method).job;
    if (!job) throw std::invalid_argument(method + " cannot do this work");
    return *job;
  }

  double Element(const std::string& method, int64_t position) const {
    if (position < 0 || position >= work_.ResultElements()) throw std::out_of_range("position");
    const Memory& result = slots_.at(method).result;
    if (work_.type != Type::kInt8) return result.data<float>()[position];
    return work_.conv ? result.data<uint8_t>()[position] : result.data<int32_t>()[position];
  }

 private:
  struct Slot {
    Memory result;
    std::optional<Job> job;
  };

  const Program& program_;
  Work work_;
  Operands operands_;
  std::map<std::string, Slot> slots_;
};

Work ParseWork(std::istream& words) {
  std::string arguments;
  std::getline(words, arguments);
  Work work;
  CLI::App app;
  AddWorkCommands(app, work);
  app.parse(arguments);
  return work;
}

std::string Answer(const std::string& line, const Program& program, std::optional<Bench>& bench) {
  std::istringstream words(line);
  std::string command;
  std::string subject;
  words >> command >> std::quoted(subject);
  std::ostringstream reply;
  reply << std::setprecision(17) << "ok";
  if (command == "load") {
    const Work work = ParseWork(words);
    bench.reset();
    bench.emplace(program, work, LoadOperands(work, subject));
  } else if (!bench) {
    throw std::invalid_argument("nothing is loaded");
  } else if (command == "prepare") {
    const std::optional<Job>& job = bench->Prepare(subject);
    return job ? "ok " + job->note : "none";
  } else {
    for (int64_t number = 0; words >> number;) {
      reply << ' '
            << (command == "time" ? Time(bench->JobOf(subject), number)
                                  : bench->Element(subject, number));
    }
  }
  return reply.str();
}

void Serve(const Program& program) {
  std::optional<Bench> bench;
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::cout << Answer(line, program, bench) << '\n' << std::flush;
    } catch (const std::exception& error) {
      std::cout << "error " << error.what() << '\n' << std::flush;
    }
  }
}

void TimeAlone(const Program& program, const std::string& method, const Work& work,
               double seconds) {
  Bench bench(program, work, RandomOperands(work));
  bench.Prepare(method);
  const Job& job = bench.JobOf(method);
  job.run();
  const auto calls = static_cast<int64_t>(1 + 1e-3 / Time(job, 1));
  std::vector<double> blocks;
  do {
    const double block = Time(job, calls);
    blocks.push_back(block / static_cast<double>(calls));
    seconds -= block;
  } while (seconds > 0);
  std::ranges::sort(blocks);
  const double median = blocks[blocks.size() / 2];
  const double billions = 2e-9 * static_cast<double>(work.ResultElements() * work.Depth());
  std::cout << std::fixed << std::setprecision(1) << job.note << ": " << median * 1e6 << " us, "
            << billions / median << " GOP/s (best " << billions / blocks.front() << ")\n";
}

}  // namespace

int Main(const Program& program, int argc, char** argv) try {
  CLI::App app(program.description);
  Work work;
  std::string method = program.default_method;
  double seconds = 1;
  AddWorkCommands(app, work);
  app.add_option("--method", method, "What to time")
      ->check(CLI::IsMember(program.methods))
      ->capture_default_str();
  app.add_option("--seconds", seconds, "For how long")->capture_default_str();
  const CLI::App* serve = app.add_subcommand("serve", "Take orders from ./dev bench");
  CLI::App* limits = nullptr;
  if (program.print_limits) {
    limits = app.add_subcommand("limits", "Measure the peaks of arithmetic and of memory");
    limits->add_option("--threads", work.threads, "1 by default")->check(CLI::PositiveNumber);
  }
  CLI11_PARSE(app, argc, argv);

  if (serve->parsed()) {
    Serve(program);
  } else if (limits != nullptr && limits->parsed()) {
    program.print_limits(work.threads);
  } else {
    TimeAlone(program, method, work, seconds);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

}  // namespace tilewire::bench
