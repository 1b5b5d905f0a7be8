// A model that is loaded: its program, what it takes and gives, and the memory that it holds.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "tilewire/server/execution/task.h"

namespace tilewire::server {

// An input or an output, as callers are told of it.
struct NamedDeclaration : InputDeclaration {
  std::string name;
};

// Whoever loads it fills it in. Once it is in the catalog, only its packed forms and its profile
// change. All its memory is pinned: nothing evicts it.
class Model {
 public:
  explicit Model(Resources& resources);
  ~Model();

  // Gives memory that lasts as long as the model, or refuses what would leave calls too little.
  absl::StatusOr<std::span<std::byte>> Allocate(int64_t bytes, Call& call);

  // Counts memory that was allocated in another way.
  absl::Status Charge(int64_t bytes, Call& call);

  // A place for the packed forms of one tensor.
  PackCache* AddPackCache() { return &forms_.emplace_back(*this); }

  // A weight whose elements lie in memory from Allocate, and are no other weight's.
  Operand AddWeight(std::span<const std::byte> elements);

  int64_t bytes() const { return bytes_; }

  Program program;
  Math math = Math::kStrict;
  std::vector<NamedDeclaration> inputs;
  std::vector<NamedDeclaration> outputs;
  // What the program's constants point into, besides the memory from Allocate.
  std::shared_ptr<const void> owner;
  mutable ProfileSampler profile;

 private:
  class Forms final : public PackCache {
   public:
    explicit Forms(Model& model) : model_(model) {}

    absl::StatusOr<std::shared_ptr<const Buffer>> GetOrBuild(const std::string& key, int64_t bytes,
                                                             Builder build) override;

   private:
    Model& model_;
    std::mutex mutex_;
    std::map<std::string, std::shared_ptr<const Buffer>> by_key_;  // Null while it is being built.
  };

  absl::StatusOr<Reservation> Pin(int64_t bytes, Call& call);

  Resources& resources_;
  std::atomic<int64_t> bytes_ = 0;
  std::vector<ReservedBuffer> memory_;
  std::deque<Forms> forms_;
  std::deque<Original> originals_;
};

using ModelPtr = std::shared_ptr<const Model>;

// Finds the model that a call names, and from then on counts the call as that model's.
absl::StatusOr<ModelPtr> UseModel(const std::string& name, int64_t version, Call& call);

// Gives the task the model's program, which it keeps alive.
void SetProgram(Task& task, const ModelPtr& model);

}  // namespace tilewire::server
