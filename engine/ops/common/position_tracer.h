// How an op says what it does with the positions of padded sequences, where it does not treat each
// on its own. Its part of the result must be the same with any amount of padding after them.
#pragma once

#include <cstdint>

#include "tilewire/engine/tensor/formula.h"

namespace tilewire {

// A score that has this much or less added to it, or put in its place, gets no weight.
inline constexpr float kHidingScore = -10000;

// How a tensor shows that a position does not count.
enum class Hiding : uint8_t {
  kZeroTerm,  // It is 0 there, in a sum.
  kFalseKey,  // It is false there, and true for some other key.
  kLowScore,  // It is at most kHidingScore there, and more for some other key.
};

// Axes count from the front, or if negative from the end.
class PositionTracer {
 public:
  virtual ~PositionTracer() = default;

  virtual int operand_count() const = 0;
  virtual int RankOf(int operand) const = 0;
  // Whether the axis of the operand is the positions.
  virtual bool Holds(int operand, int axis) const = 0;
  // Whether the option is the same for any number of positions, and whether it is that number.
  virtual bool IsFixed(const LengthOption& option) const = 0;
  virtual bool IsLength(const LengthOption& option) const = 0;

  // Records that the result has the positions along `axis`.
  virtual void Gives(int axis) = 0;
  // Records that, along `axis` of the operand, a result needs no position after its own, or else
  // none that is hidden. It does nothing if the axis is not the positions.
  virtual void Reads(int operand, int axis) = 0;
  // Records that the operand's values say which positions along `axis` are hidden.
  virtual void HidesBy(int operand, int axis, Hiding hiding) = 0;
};

}  // namespace tilewire
