// Runs a program or a served model on a thread of its own.
#pragma once

#include <stop_token>
#include <utility>

#include "tilewire/client/program.h"

namespace tilewire::internal {

template <typename Runnable>
Future<Program::Outputs> StartRun(Runnable runnable, NamedTensors inputs, RunOptions options) {
  std::stop_token outer = options.call.stop;
  return Future<Program::Outputs>(
      [runnable = std::move(runnable), inputs = std::move(inputs),
       options = std::move(options)](std::stop_token stop) mutable {
        options.call.stop = std::move(stop);
        return runnable.Run(inputs, options);
      },
      std::move(outer));
}

}  // namespace tilewire::internal
