// The command line of a benchmark program, whichever library it times.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "tilewire/benchmarks/native/work.h"

namespace tilewire::bench {

// A library made ready for a piece of work.
struct Job {
  std::function<void()> run;
  // What the library chose to run.
  std::string note;
};

// What a job works on. All of it outlives the job.
struct Task {
  const Work& work;
  const Operands& operands;
  std::byte* result;
};

// Gives nothing for work that the library has no optimized code for, and throws on an error.
using Method = std::function<std::optional<Job>(const Task& task)>;

struct Program {
  std::string description;
  std::map<std::string, Method> methods;
  std::string default_method;
  // Prints the machine's limits on that many threads.
  std::function<void(int threads)> print_limits;
};

// Times one piece of work or, as `serve`, answers these lines with "ok ...", "none" or "error ...":
//
//   load FOLDER matmul|conv ...   forgets all jobs, and reads the operands of new work
//   prepare METHOD                -> the job's note
//   time METHOD CALLS             -> seconds
//   read METHOD POSITION...       -> those elements of the result
int Main(const Program& program, int argc, char** argv);

}  // namespace tilewire::bench
