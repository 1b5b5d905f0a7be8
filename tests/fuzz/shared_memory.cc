// Lays tensors out in a sealed memfd, and registers it as the server's socket would.
#include "tilewire/tests/fuzz/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <map>

#include "tilewire/tests/fuzz/damage.h"

namespace tilewire::fuzz {
namespace {

constexpr char kFiller = '\xa5';

}  // namespace

void SharedMemory::Append(Choices& choices, const std::string& bytes, v1::SharedRange& range) {
  // Eight bytes are aligned for any element, but for no vector.
  content_.resize(RoundUp(std::ssize(content_), 8) + choices.Pick({0, 0, 8, 40}), kFiller);
  range.set_offset(std::ssize(content_));
  range.set_size(std::ssize(bytes));
  content_ += bytes;
}

void SharedMemory::Move(Choices& choices, Request& request, const Response& expected) {
  for (v1::Tensor* tensor : PartsOfType<v1::Tensor>(request)) {
    if (!tensor->has_data() || choices.OneIn(4)) continue;
    const std::string data = tensor->data();
    Append(choices, data, *tensor->mutable_shared());
  }
  const auto make_room = [&](const v1::Tensor& result, v1::ResultOptions& options) {
    if (!result.has_data() || choices.OneIn(4)) return;
    Append(choices, std::string(result.data().size(), kFiller), *options.mutable_shared());
  };
  if (request.has_run()) {
    // A protobuf map has no fixed order, and an input must always mean the same.
    const std::map<std::string, v1::Tensor> outputs(expected.run().outputs().begin(),
                                                    expected.run().outputs().end());
    for (const auto& [name, result] : outputs) {
      make_room(result, (*request.mutable_run()->mutable_results())[name]);
    }
  } else if (auto* options = FieldOf<v1::ResultOptions>(CallIn(request), "result")) {
    Response copy = expected;
    make_room(*FieldOf<v1::Tensor>(CallIn(copy), "result"), *options);
  }
  content_.append(64, kFiller);

  file_ = server::FileDescriptor(memfd_create("fuzz", MFD_ALLOW_SEALING | MFD_CLOEXEC));
  Require(write(file_.get(), content_.data(), content_.size()) == std::ssize(content_) &&
              fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK) == 0,
          "cannot make a memfd");
  const std::string id = server_.resources().regions.Register(file_.get()).value();
  for (v1::SharedRange* range : PartsOfType<v1::SharedRange>(request)) range->set_region(id);
}

Reply SharedMemory::Collect(Request request, Reply reply) const {
  std::string now(content_.size(), '\0');
  Require(pread(file_.get(), now.data(), now.size(), 0) == std::ssize(now), "cannot read a memfd");

  std::string allowed = content_;
  for (const v1::ResultOptions* options : PartsOfType<v1::ResultOptions>(request)) {
    const v1::SharedRange& range = options->shared();
    if (range.offset() < 0 || range.offset() > std::ssize(now) || range.size() < 0) continue;
    allowed.replace(range.offset(), range.size(), now, range.offset(), range.size());
  }
  Require(now == allowed, "the server wrote to shared memory outside the results");

  if (!reply.ok()) return reply;
  for (v1::Tensor* result : PartsOfType<v1::Tensor>(*reply)) {
    if (!result->has_shared()) continue;
    result->set_data(now.substr(result->shared().offset(), result->shared().size()));
    ++reached.shared_memory;
  }
  return reply;
}

}  // namespace tilewire::fuzz
