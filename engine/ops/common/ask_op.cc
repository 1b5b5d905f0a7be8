#include "tilewire/engine/ops/common/ask_op.h"

#include <algorithm>
#include <utility>

#include "tilewire/engine/output/stage_facts.h"
#include "tilewire/engine/tensor/overloaded.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

template <typename Options>
concept Family = requires(Options options) { options.function; };

template <typename Options>
void AddDefaults(std::vector<Op>& ops) {
  if constexpr (Family<Options>) {
    for (size_t i = 0; i < Options::kDefinition.family.size(); ++i) {
      std::get<Options>(ops.emplace_back(std::in_place_type<Options>)).function =
          static_cast<decltype(Options::function)>(i);
    }
  } else {
    ops.emplace_back(std::in_place_type<Options>);
  }
}

// The operands that an op's fields ask for.
struct OperandList {
  // An operand that an option names by its position.
  struct Named {
    const char* name;
    int position;
    int stage = -1;
  };

  explicit OperandList(const Op& op) {
    for (const Field& field : FieldsOf(op)) {
      std::visit(Overloaded{
                     [&](OneOperand) { leading.push_back(field.name); },
                     [&](OptionalOperand operand) {
                       if (*operand.is_given) leading.push_back(field.name);
                     },
                     [&](ManyOperands) { repeated = field.name; },
                     [&](ListOperand list) { AddList(field.name, *list.position); },
                     [&](Quantization* quantization) {
                       AddList("scales", quantization->scales_operand);
                       AddList("zero_points", quantization->zero_points_operand);
                     },
                     [&](std::vector<Stage>* stages) { AddStages(*stages); },
                     [](const auto&) {},
                 },
                 field.target);
    }
  }

  void AddList(const char* name, std::optional<int> position) {
    if (position.has_value()) named.push_back({name, *position});
  }

  void AddStages(const std::vector<Stage>& stages) {
    has_stages = true;
    for (int stage = 0; stage < std::ssize(stages); ++stage) {
      for (const auto& tensor : TensorsOf(stages[stage])) {
        named.push_back({tensor.name, *tensor.position, stage});
      }
    }
  }

  absl::InlinedVector<const char*, 4> leading;
  const char* repeated = nullptr;
  absl::InlinedVector<Named, 4> named;
  bool has_stages = false;
};

}  // namespace

absl::Span<const Op> AllOps() {
  static const std::vector<Op>* const kOps = []<typename... Options>(std::variant<Options...>*) {
    auto* ops = new std::vector<Op>;
    (AddDefaults<Options>(*ops), ...);
    return ops;
  }(static_cast<Op*>(nullptr));
  return *kOps;
}

const OpName& NameAndSummary(const Op& op) {
  return *Ask(op, []<typename Options>(const auto& definition, const Options& options) {
    if constexpr (Family<Options>) return &definition.family[static_cast<size_t>(options.function)];
    return &definition.name;
  });
}

const char* Name(const Op& op) { return NameAndSummary(op).name; }

Fields FieldsOf(const Op& op) {
  return Ask(op, []<typename Options>(const auto& definition, const Options& options) {
    return definition.fields(const_cast<Options&>(options));
  });
}

std::span<const char* const> ResultNames(const Op& op) {
  return Ask(op, [](const auto& definition, const auto& /*options*/) {
    const auto& names = definition.results;
    return std::span<const char* const>(names.begin(), std::ranges::find(names, nullptr));
  });
}

OperatorOr PlanOp(const Op& op, Specs operands, const ResultLayout& layout, const Cpu& cpu) {
  return Ask(op, [&](const auto& definition, const auto& options) {
    return definition.plan(operands, options, layout, cpu);
  });
}

BlockwiseProductOr PlanBlockwiseOp(const Op& op, Specs operands, const Cpu& cpu) {
  return Ask(op, [&](const auto& definition, const auto& options) -> BlockwiseProductOr {
    if (definition.plan_blockwise == nullptr) return Invalid("the op is no product");
    return definition.plan_blockwise(operands, options, cpu);
  });
}

bool AcceptsLayout(const Op& op, const ResultLayout& layout) {
  return Ask(op, [&](const auto& definition, const auto& /*options*/) {
    return definition.accepts_layout == nullptr || definition.accepts_layout(layout);
  });
}

bool TraceRowsOf(const Op& op, RowTracer& tracer) {
  return Ask(op, [&](const auto& definition, const auto& options) {
    return definition.trace_rows != nullptr && definition.trace_rows(options, tracer);
  });
}

const Op& CopyOp() {
  static const Op* const kCopy = new Op(MaterializeOptions{});
  return *kCopy;
}

absl::Status CheckOperandCount(const Op& op, int count) {
  const OperandList list(op);
  const int own = static_cast<int>(list.leading.size()) + (list.repeated != nullptr ? 1 : 0);
  const bool takes_more = list.has_stages || list.repeated != nullptr || !list.named.empty();
  if (count < own || (count > own && !takes_more)) {
    return Invalid("has ", count, " operands but takes ", takes_more ? "at least " : "", own);
  }
  for (const auto [name, position, stage] : list.named) {
    if (position >= own && position < count) continue;
    if (stage < 0) return Invalid(name, " names operand ", position, ", which is no list's tensor");
    return Invalid("stages[", stage, "] names operand ", position, ", which is no stage's tensor");
  }
  return absl::OkStatus();
}

std::string OperandName(const Op& op, int operand) {
  const OperandList list(op);
  const int beyond = operand - static_cast<int>(list.leading.size());
  if (beyond < 0) return list.leading[operand];
  if (list.repeated != nullptr) return absl::StrCat(list.repeated, "[", beyond, "]");
  const auto* found = std::ranges::find(list.named, operand, &OperandList::Named::position);
  return found != list.named.end() ? found->name : absl::StrCat("operand ", operand);
}

const std::vector<Stage>* StagesOf(const Op& op) {
  return std::visit(
      [](const auto& options) -> const std::vector<Stage>* {
        if constexpr (requires { options.stages; }) return &options.stages;
        return nullptr;
      },
      op);
}

std::vector<Stage>* StagesOf(Op& op) {
  return const_cast<std::vector<Stage>*>(StagesOf(std::as_const(op)));
}

bool HoldsLongList(const Op& op) {
  const auto is_long = Overloaded{
      [](std::vector<int32_t>* list) { return list->size() > 1; },
      [](std::vector<double>* list) { return list->size() > 1; },
      [](Quantization* q) { return q->scales.size() > 1 || q->zero_points.size() > 1; },
      [](std::vector<Stage>* stages) {
        return std::ranges::any_of(*stages, [](const Stage& s) { return HoldsLongList(s); });
      },
      [](const auto&) { return false; },
  };
  return std::ranges::any_of(FieldsOf(op),
                             [&](const Field& field) { return std::visit(is_long, field.target); });
}

std::vector<Field> FormulaFields(const Op& op) {
  std::vector<Field> fields;
  for (const Field& field : FieldsOf(op)) {
    const auto add = [&](LengthOption& length) {
      if (!length.formula.empty()) fields.push_back({field.name, &length});
    };
    if (const auto* one = std::get_if<LengthOption*>(&field.target)) add(**one);
    if (const auto* list = std::get_if<std::vector<LengthOption>*>(&field.target)) {
      std::ranges::for_each(**list, add);
    }
  }
  return fields;
}

}  // namespace tilewire
