// What an op takes as an operand: a tensor, wherever it lies, seen through view steps.
#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/client/length.h"
#include "tilewire/client/tensor.h"
#include "tilewire/engine/tensor/view.h"

namespace tilewire {
namespace internal {

class GraphState;
class ResidentState;

// An input of a graph, or an output of one of its nodes.
struct Symbol {
  std::shared_ptr<GraphState> graph;
  std::string name;
};

}  // namespace internal

// Steps move no data, and those on a resident tensor travel in its place. A step that does not fit
// fails the call that is given the view.
class TensorView {
 public:
  using Source = std::variant<Tensor, std::shared_ptr<internal::ResidentState>, internal::Symbol,
                              absl::Status>;

  TensorView(Tensor tensor) : source_(std::move(tensor)) {}  // NOLINT(google-explicit-constructor)

  // One length may be -1.
  TensorView Reshape(Dims shape) const { return Apply(ReshapeStep{std::move(shape)}); }
  TensorView Permute(Dims axes) const { return Apply(PermuteStep{std::move(axes)}); }
  // Broadcasts. -1 keeps an axis.
  TensorView Expand(Dims shape) const { return Apply(ExpandStep{std::move(shape)}); }
  // One entry for each axis. Negative amounts crop.
  TensorView Pad(std::vector<Padding> pads, Scalar value = int64_t{0}) const {
    return Apply(PadStep{std::move(pads), value});
  }
  // Python's start:stop:step on each leading axis.
  TensorView Slice(std::vector<Range> ranges) const { return Apply(SliceStep{std::move(ranges)}); }
  TensorView Flip(Dims axes) const { return Apply(FlipStep{std::move(axes)}); }
  // Reverses the order of the axes. A graph's value, whose rank is not known, must be a matrix.
  TensorView T() const;
  TensorView Apply(ViewStep step) const;

  // The same steps by named lengths, for the values and constants of a graph:
  // x.Reshape({"batch", "length", 12, 64}), positions.Slice(0, 0, "length").
  TensorView Reshape(std::initializer_list<Length> shape) const;
  TensorView Expand(std::initializer_list<Length> shape) const;
  TensorView Slice(size_t axis, const Length& start, const Length& stop) const;
  TensorView PadBy(const std::vector<std::pair<Length, Length>>& pads,
                   Scalar value = int64_t{0}) const;

  // The dtype and the view after all steps. Only the server knows those of a graph's value.
  absl::StatusOr<TensorSpec> Spec() const;

  const Source& source() const { return source_; }
  const std::vector<ViewStep>& steps() const { return steps_; }

 protected:
  explicit TensorView(std::in_place_t /*tag*/, Source source) : source_(std::move(source)) {}

 private:
  friend class internal::GraphState;

  Source source_;
  std::vector<ViewStep> steps_;
};

// A tensor that servers keep, from Client::Put or Client::LookUp. Any client may use it.
class Resident : public TensorView {
 public:
  explicit Resident(std::shared_ptr<internal::ResidentState> state)
      : TensorView(std::in_place, std::move(state)) {}

  // A hash of the type, the shape and the content, the same on every replica.
  const std::string& handle() const;
  DType dtype() const;
  const Dims& shape() const;

  const std::shared_ptr<internal::ResidentState>& state() const {
    return std::get<std::shared_ptr<internal::ResidentState>>(source());
  }
};

}  // namespace tilewire
