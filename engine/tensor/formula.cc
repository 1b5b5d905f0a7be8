// Evaluates formulas by recursive descent, straight from their text.
#include "tilewire/engine/tensor/formula.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

constexpr int kMaxDepth = 64;

std::string Quoted(std::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(std::string(text)), "\"");
}

bool IsWordByte(char byte) { return absl::ascii_isalnum(byte) || byte == '_'; }

// Returns the growth of a sum, a difference, a minimum or a maximum.
Growth GrowthOfEither(Growth a, Growth b) { return a == b ? a : Growth::kOther; }

Growth GrowthOfProduct(Growth a, Growth b) {
  if (a == Growth::kNone) return b;
  return b == Growth::kNone ? a : Growth::kOther;
}

// After the first error, the rest of the text is dropped and the values mean nothing.
class Evaluator {
 public:
  // Without `has_lengths`, errors that depend on the lengths are not reported.
  Evaluator(std::string_view formula, const FormulaScope& scope, bool has_lengths)
      : formula_(formula), rest_(formula), scope_(scope), has_lengths_(has_lengths) {}

  absl::StatusOr<FormulaValue> Evaluate() {
    if (formula_.size() > kMaxFormulaBytes) {
      return Invalid("a formula has ", formula_.size(), " bytes; the most is ", kMaxFormulaBytes);
    }
    const FormulaValue value = Sum();
    if (!rest_.empty()) Unexpected("an operator");
    if (!status_.ok()) return status_;
    return value;
  }

 private:
  template <typename... Pieces>
  FormulaValue Fail(const Pieces&... pieces) {
    if (status_.ok()) status_ = Invalid("formula ", Quoted(formula_), ": ", pieces...);
    rest_ = {};
    return {};
  }

  FormulaValue Unexpected(const char* wanted) {
    return Fail("expected ", wanted, " at ", rest_.empty() ? "the end" : Quoted(rest_));
  }

  void FailIf(bool is_wrong, const char* cause) {
    if (is_wrong && has_lengths_) Fail(cause);
  }

  bool Take(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(const char* token) {
    if (!Take(token)) Unexpected(token);
  }

  FormulaValue Add(FormulaValue a, FormulaValue b) {
    FailIf(__builtin_add_overflow(a.length, b.length, &a.length), "a sum overflows");
    return {a.length, GrowthOfEither(a.growth, b.growth)};
  }

  FormulaValue Multiply(FormulaValue a, FormulaValue b) {
    FailIf(__builtin_mul_overflow(a.length, b.length, &a.length), "a product overflows");
    return {a.length, GrowthOfProduct(a.growth, b.growth)};
  }

  FormulaValue Negate(FormulaValue a) { return Multiply(a, {-1}); }

  FormulaValue Divide(FormulaValue a, FormulaValue b) {
    if (b.length == -1) a = Negate(a);
    FailIf(b.length == 0, "it divides by 0");
    const int64_t divisor = b.length == 0 || b.length == -1 ? 1 : b.length;
    const bool rounds_up = a.length % divisor != 0 && (a.length < 0) != (divisor < 0);
    const bool is_fixed = a.growth == Growth::kNone && b.growth == Growth::kNone;
    return {a.length / divisor - (rounds_up ? 1 : 0), is_fixed ? Growth::kNone : Growth::kOther};
  }

  FormulaValue Sum() {
    for (FormulaValue sum = Product();;) {
      if (Take("+")) {
        sum = Add(sum, Product());
      } else if (Take("-")) {
        sum = Add(sum, Negate(Product()));
      } else {
        return sum;
      }
    }
  }

  FormulaValue Product() {
    for (FormulaValue product = Factor();;) {
      if (Take("*")) {
        product = Multiply(product, Factor());
      } else if (Take("//")) {
        product = Divide(product, Factor());
      } else {
        return product;
      }
    }
  }

  FormulaValue Factor() {
    if (++depth_ > kMaxDepth) return Fail("it is nested more than ", kMaxDepth, " deep");
    const FormulaValue value = Take("-") ? Negate(Factor()) : Take("(") ? Bracketed(")") : Word();
    --depth_;
    return value;
  }

  FormulaValue Bracketed(const char* closing) {
    const FormulaValue value = Sum();
    Expect(closing);
    return value;
  }

  FormulaValue Word() {
    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, IsWordByte));
    if (word.empty()) return Unexpected("a number or a name");
    rest_.remove_prefix(word.size());
    if (absl::ascii_isdigit(word[0])) return Number(word);
    if (word == "shape" && Take("[")) return Axis(Bracketed("]"));
    if ((word == "min" || word == "max") && Take("(")) {
      const FormulaValue a = Bracketed(",");
      const FormulaValue b = Bracketed(")");
      return {word == "min" ? std::min(a.length, b.length) : std::max(a.length, b.length),
              GrowthOfEither(a.growth, b.growth)};
    }
    const auto found = std::ranges::lower_bound(scope_.names, word, {}, &NamedLength::name);
    if (found != scope_.names.end() && found->name == word) return found->value;
    return Fail("no axis of an input is called ", Quoted(word));
  }

  FormulaValue Number(std::string_view word) {
    FormulaValue value;
    const char* const end = word.data() + word.size();
    const auto [stop, error] = std::from_chars(word.data(), end, value.length);
    return error == std::errc() && stop == end ? value : Fail(Quoted(word), " is no int64");
  }

  FormulaValue Axis(FormulaValue index) {
    if (!has_lengths_) return {};
    const absl::StatusOr<int> axis =
        ResolveAxis(index.length, static_cast<int>(scope_.shape.size()));
    if (!axis.ok()) return Fail(axis.status().message());
    const Growth growth = *axis == scope_.row_axis ? Growth::kProportional : Growth::kNone;
    return {scope_.shape[*axis], index.growth == Growth::kNone ? growth : Growth::kOther};
  }

  std::string_view formula_;
  std::string_view rest_;
  const FormulaScope& scope_;
  bool has_lengths_;
  int depth_ = 0;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<FormulaValue> EvaluateFormula(std::string_view formula, const FormulaScope& scope) {
  return Evaluator(formula, scope, /*has_lengths=*/true).Evaluate();
}

absl::Status CheckFormula(std::string_view formula, absl::Span<const NamedLength> names) {
  return Evaluator(formula, {names}, /*has_lengths=*/false).Evaluate().status();
}

absl::Status CheckLengthName(std::string_view name) {
  if (!name.empty() && name.size() <= kMaxFormulaBytes && !absl::ascii_isdigit(name[0]) &&
      std::ranges::all_of(name, IsWordByte)) {
    return absl::OkStatus();
  }
  return Invalid("the axis name ", Quoted(name.substr(0, 64)), " must be at most ",
                 kMaxFormulaBytes,
                 " ASCII letters, digits and underscores, and not start with a digit");
}

}  // namespace tilewire
