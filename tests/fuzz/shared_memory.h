// A caller's shared memory, through which a request's tensors and results can travel.
#pragma once

#include <string>
#include <vector>

#include "tilewire/server/base/file_descriptor.h"
#include "tilewire/tests/fuzz/server.h"

namespace tilewire::fuzz {

// Serves one call.
class SharedMemory {
 public:
  explicit SharedMemory(Server& server) : server_(server) {}

  // Moves most of the request's tensors and results into a new region. `expected` is the reply to
  // the request as it was, which gives the sizes of the results.
  void Move(Choices& choices, Request& request, const Response& expected);

  // Requires that the server wrote nowhere but in the request's results, which ASan cannot see
  // inside a mapping. Returns the reply with the results' bytes in place of their ranges.
  Reply Collect(Request request, Reply reply) const;

 private:
  void Append(Choices& choices, const std::string& bytes, v1::SharedRange& range);

  Server& server_;
  std::string content_;
  server::FileDescriptor file_;
};

}  // namespace tilewire::fuzz
