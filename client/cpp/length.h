// A length in a graph, which may differ from call to call.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <utility>

namespace tilewire {

// A number, or a formula of the names that the graph's inputs give their axes, such as "batch" or
// "(length + 1) // 2". A formula is made of integers, names, + - * //, min(a, b), max(a, b) and
// brackets. In a view step, shape[i] is a length of the tensor before that step.
struct Length {
  // NOLINTBEGIN(google-explicit-constructor)
  template <std::convertible_to<int64_t> Integer>
  Length(Integer value) : number(static_cast<int64_t>(value)) {}
  Length(const char* text) : formula(text) {}
  Length(std::string text) : formula(std::move(text)) {}
  // NOLINTEND(google-explicit-constructor)

  int64_t number = 0;
  std::string formula;
};

}  // namespace tilewire
