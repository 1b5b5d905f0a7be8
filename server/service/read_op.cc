// An op's own message and the arguments of a NamedOp are read alike, through protobuf's reflection.
// Whether the numbers make sense is for the op's planner to say.
#include "tilewire/server/service/read_op.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "google/protobuf/reflection.h"
#include "tilewire/engine/ops/common/ask_op.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::server {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Copies one field of a message to one field of an op. It visits the op's.
class FieldReader {
 public:
  FieldReader(const Message& message, const FieldDescriptor& source, const Field& field,
              const OpReader& reader)
      : message_(message),
        reflection_(*message.GetReflection()),
        source_(&source),
        field_(field),
        reader_(reader) {}

  absl::Status Read() const {
    const bool is_unset = source_->has_presence() && !reflection_.HasField(message_, source_);
    // An operand that is left out is reported like any other empty tensor.
    if (is_unset && !std::holds_alternative<OneOperand>(field_.target)) return absl::OkStatus();
    return std::visit(*this, field_.target);
  }

  absl::Status operator()(OneOperand /*target*/) const { return ReadOperand().status(); }

  absl::Status operator()(OptionalOperand target) const {
    *target.is_given = true;
    return ReadOperand().status();
  }

  absl::Status operator()(ListOperand target) const {
    return Store(ReadOperand(), target.position);
  }

  absl::Status operator()(ManyOperands /*target*/) const {
    if (!source_->is_repeated()) return ReadOperand().status();
    for (int i = 0; i < reflection_.FieldSize(message_, source_); ++i) {
      const auto& tensor = reflection_.GetRepeatedMessage(message_, source_, i);
      const std::string name = absl::StrCat(field_.name, "[", i, "]");
      TW_RETURN_IF_ERROR(
          Annotate(reader_.operand(static_cast<const v1::Tensor&>(tensor), name).status(), name));
    }
    return absl::OkStatus();
  }

  absl::Status operator()(bool* target) const {
    TW_RETURN_IF_ERROR(Expect(FieldDescriptor::CPPTYPE_BOOL, "a flag"));
    *target = reflection_.GetBool(message_, source_);
    return absl::OkStatus();
  }

  absl::Status operator()(double* target) const {
    TW_RETURN_IF_ERROR(Expect(FieldDescriptor::CPPTYPE_DOUBLE, "a real"));
    *target = reflection_.GetDouble(message_, source_);
    return absl::OkStatus();
  }

  absl::Status operator()(std::optional<double>* target) const {
    return (*this)(&target->emplace());
  }

  absl::Status operator()(std::string* target) const {
    if (source_->name() != "text") return WrongKind("text");
    *target = reflection_.GetString(message_, source_);
    return absl::OkStatus();
  }

  absl::Status operator()(int64_t* target) const { return Store(ReadInteger(), target); }

  absl::Status operator()(int* target) const {
    TW_ASSIGN_OR_RETURN(const int64_t value, ReadInteger());
    *target = static_cast<int>(value);
    if (*target == value) return absl::OkStatus();
    return Invalid(field_.name, " is ", value, ", which does not fit int32");
  }

  absl::Status operator()(LengthOption* target) const {
    if (source_->name() != "formula") return (*this)(&target->value);
    target->formula = reflection_.GetString(message_, source_);
    return target->formula.empty() ? Invalid(field_.name, " is an empty formula")
                                   : absl::OkStatus();
  }

  absl::Status operator()(Dims* target) const {
    if (source_->is_repeated()) return ReadList<int64_t>(target);
    TW_ASSIGN_OR_RETURN(const auto* list, As<v1::Argument::Integers>("integers"));
    *target = wire::ToDims(list->values());
    return absl::OkStatus();
  }

  absl::Status operator()(std::vector<int32_t>* target) const { return ReadList<int32_t>(target); }

  absl::Status operator()(std::vector<double>* target) const {
    TW_ASSIGN_OR_RETURN(const auto* list, As<v1::Argument::Reals>("reals"));
    target->assign(list->values().begin(), list->values().end());
    return absl::OkStatus();
  }

  absl::Status operator()(std::vector<LengthOption>* target) const {
    if (const auto numbers = As<v1::Argument::Integers>("integers"); numbers.ok()) {
      TW_RETURN_IF_ERROR(CheckAxisCount((*numbers)->values_size()));
      for (const int64_t value : (*numbers)->values()) target->push_back({value});
      return absl::OkStatus();
    }
    TW_ASSIGN_OR_RETURN(const auto* list, As<v1::Argument::Formulas>("integers or formulas"));
    TW_RETURN_IF_ERROR(CheckAxisCount(list->values_size()));
    for (const std::string& formula : list->values()) {
      if (formula.empty()) return Invalid(field_.name, " has an empty formula");
      target->push_back({.formula = formula});
    }
    return absl::OkStatus();
  }

  // A NamedOp gives the name. The proto's enums list their values in the engine's order, after one
  // that is unspecified.
  absl::Status operator()(const Choice& target) const {
    if (source_->cpp_type() != FieldDescriptor::CPPTYPE_ENUM ||
        source_->containing_oneof() != nullptr) {
      return ReadWord(target);
    }
    TW_ASSIGN_OR_RETURN(const int value, ReadEnum("a choice"));
    if (value < 1 || value > std::ssize(target.names)) {
      return Invalid(field_.name, " is ", value, ", which is none of ",
                     absl::StrJoin(target.names, ", "));
    }
    *target.value = static_cast<uint8_t>(value - 1);
    return absl::OkStatus();
  }

  absl::Status operator()(DType* target) const {
    TW_ASSIGN_OR_RETURN(const int value, ReadEnum("a dtype"));
    if (value == v1::DTYPE_UNSPECIFIED && !field_.is_required) return absl::OkStatus();
    return Store(wire::FromProto(static_cast<v1::Dtype>(value)), target);
  }

  absl::Status operator()(Math* target) const {
    TW_ASSIGN_OR_RETURN(const int value, ReadEnum("a math"));
    return Store(wire::FromProto(static_cast<v1::Math>(value), reader_.math), target);
  }

  absl::Status operator()(Scalar* target) const { return Convert<v1::Scalar>(target); }
  absl::Status operator()(Tiling* target) const { return Convert<v1::Tiling>(target); }
  absl::Status operator()(Window* target) const { return Convert<v1::Window>(target); }

  absl::Status operator()(Quantization* target) const {
    return Convert<v1::Quantization>(target, reader_.operand);
  }

  absl::Status operator()(std::optional<Quantization>* target) const {
    const auto refuse = [](const v1::Tensor&, const std::string&) -> absl::StatusOr<int> {
      return Invalid("this op takes numbers here, not a tensor");
    };
    return Convert<v1::Quantization>(&target->emplace(), refuse);
  }

  absl::Status operator()(std::vector<Stage>* target) const {
    if (source_->message_type() != v1::Stage::descriptor()) return WrongKind("stages");
    std::vector<const v1::Stage*> stages;
    for (int i = 0; i < reflection_.FieldSize(message_, source_); ++i) {
      stages.push_back(
          static_cast<const v1::Stage*>(&reflection_.GetRepeatedMessage(message_, source_, i)));
    }
    return Store(wire::FromProto(stages, reader_.operand), target);
  }

 private:
  template <typename T, typename Target>
  static absl::Status Store(absl::StatusOr<T> value, Target* target) {
    if (!value.ok()) return value.status();
    *target = *std::move(value);
    return absl::OkStatus();
  }

  absl::Status WrongKind(const char* kind) const {
    return Invalid(field_.name, " must be ", kind, ", but is given as ", source_->name());
  }

  absl::Status CheckAxisCount(int count) const {
    if (count <= kMaxRank) return absl::OkStatus();
    return Invalid(field_.name, " has ", count, " entries, but a tensor has at most ", kMaxRank,
                   " axes");
  }

  absl::Status ReadWord(const Choice& target) const {
    std::string word;
    TW_RETURN_IF_ERROR((*this)(&word));
    const auto found =
        std::ranges::find_if(target.names, [&](const char* name) { return word == name; });
    if (found == target.names.end()) {
      return Invalid(field_.name, " is ", Quoted(word), ", which is none of ",
                     absl::StrJoin(target.names, ", "));
    }
    *target.value = static_cast<uint8_t>(found - target.names.begin());
    return absl::OkStatus();
  }

  absl::Status Expect(FieldDescriptor::CppType type, const char* kind) const {
    return source_->cpp_type() == type ? absl::OkStatus() : WrongKind(kind);
  }

  template <typename Proto>
  absl::StatusOr<const Proto*> As(const char* kind) const {
    if (source_->message_type() != Proto::descriptor()) return WrongKind(kind);
    return static_cast<const Proto*>(&reflection_.GetMessage(message_, source_));
  }

  template <typename Proto, typename T, typename... Extra>
  absl::Status Convert(T* target, const Extra&... extra) const {
    TW_ASSIGN_OR_RETURN(const Proto* proto, As<Proto>("a message"));
    return Annotate(Store(absl::StatusOr<T>(wire::FromProto(*proto, extra...)), target),
                    field_.name);
  }

  template <typename Number, typename List>
  absl::Status ReadList(List* target) const {
    if (!source_->is_repeated()) return WrongKind("a list");
    if (reflection_.FieldSize(message_, source_) == 0) return absl::OkStatus();
    const auto list = reflection_.GetRepeatedFieldRef<Number>(message_, source_);
    for (int i = 0; i < list.size(); ++i) target->push_back(list.Get(i));
    return absl::OkStatus();
  }

  absl::StatusOr<int> ReadOperand() const {
    TW_ASSIGN_OR_RETURN(const v1::Tensor* tensor, As<v1::Tensor>("a tensor"));
    return Annotate(reader_.operand(*tensor, field_.name), field_.name);
  }

  absl::StatusOr<int64_t> ReadInteger() const {
    if (source_->cpp_type() == FieldDescriptor::CPPTYPE_INT32) {
      return reflection_.GetInt32(message_, source_);
    }
    TW_RETURN_IF_ERROR(Expect(FieldDescriptor::CPPTYPE_INT64, "an integer"));
    return reflection_.GetInt64(message_, source_);
  }

  absl::StatusOr<int> ReadEnum(const char* kind) const {
    TW_RETURN_IF_ERROR(Expect(FieldDescriptor::CPPTYPE_ENUM, kind));
    return reflection_.GetEnumValue(message_, source_);
  }

  const Message& message_;
  const google::protobuf::Reflection& reflection_;
  const FieldDescriptor* source_;
  const Field& field_;
  const OpReader& reader_;
};

absl::StatusOr<Op> DefaultOp(std::string_view name) {
  for (const Op& op : AllOps()) {
    if (Name(op) == name) return op;
  }
  return Invalid("this server knows no op called ", Quoted(std::string(name)));
}

absl::Status ReadArgument(const v1::NamedOp& named, const Field& field, const OpReader& reader) {
  const bool repeats = std::holds_alternative<ManyOperands>(field.target);
  bool is_given = false;
  for (const v1::Argument& argument : named.arguments()) {
    if (argument.name() != field.name) continue;
    if (std::exchange(is_given, true) && !repeats) return Invalid(field.name, " is given twice");
    const FieldDescriptor* value =
        v1::Argument::descriptor()->FindFieldByNumber(argument.value_case());
    if (value == nullptr) return Invalid(field.name, " has no value that this server knows");
    TW_RETURN_IF_ERROR(FieldReader(argument, *value, field, reader).Read());
  }
  const bool is_needed =
      field.is_required || repeats || std::holds_alternative<OneOperand>(field.target);
  return is_needed && !is_given ? Invalid(field.name, " is missing") : absl::OkStatus();
}

absl::StatusOr<Op> ReadNamedOp(const v1::NamedOp& named, const OpReader& reader) {
  TW_ASSIGN_OR_RETURN(Op op, DefaultOp(named.name()));
  if (v1::Node::descriptor()->FindFieldByName(named.name()) != nullptr) {
    return Invalid("this op has a message of its own, Node.", named.name());
  }
  const Fields fields = FieldsOf(op);
  for (const v1::Argument& argument : named.arguments()) {
    if (std::ranges::find(fields, argument.name(), [](const Field& field) {
          return std::string_view(field.name);
        }) == fields.end()) {
      return Invalid("the op has no argument called ", Quoted(argument.name()));
    }
  }
  for (const Field& field : fields) TW_RETURN_IF_ERROR(ReadArgument(named, field, reader));
  return op;
}

}  // namespace

absl::StatusOr<Op> ReadOp(std::string_view name, const Message& message, const OpReader& reader) {
  TW_ASSIGN_OR_RETURN(Op op, DefaultOp(name));
  for (const Field& field : FieldsOf(op)) {
    const FieldDescriptor& source = *message.GetDescriptor()->FindFieldByName(field.name);
    TW_RETURN_IF_ERROR(FieldReader(message, source, field, reader).Read());
  }
  return op;
}

absl::StatusOr<Op> ReadOp(const v1::Node& node, const OpReader& reader) {
  if (node.has_named()) return ReadNamedOp(node.named(), reader);
  const FieldDescriptor* field = v1::Node::descriptor()->FindFieldByNumber(node.op_case());
  if (field == nullptr) return Invalid("it holds no op that this server knows");
  const Message& op = v1::Node::GetReflection()->GetMessage(node, field);
  const FieldDescriptor* result = op.GetDescriptor()->FindFieldByName("result");
  if (result != nullptr && op.GetReflection()->GetMessage(op, result).ByteSizeLong() > 0) {
    return Invalid("result must be unset in a node; RunRequest.results lays out the outputs");
  }
  return ReadOp(field->name(), op, reader);
}

}  // namespace tilewire::server
