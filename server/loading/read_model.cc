#include "tilewire/server/loading/read_model.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <system_error>
#include <utility>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/file_descriptor.h"
#include "tilewire/server/service/tensors.h"
#include "tilewire/wire/bytes.h"
#include "tilewire/wire/options.h"
#include "tilewire/wire/program_file.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::server {
namespace {

class ModelReader {
 public:
  explicit ModelReader(Call& call) : call_(call), model_(std::make_shared<Model>(call.resources)) {}

  absl::StatusOr<std::shared_ptr<Model>> Read(const std::filesystem::path& path,
                                              std::optional<Math> math) && {
    TW_ASSIGN_OR_RETURN(const std::span<const std::byte> bytes, ReadBytes(path));
    TW_ASSIGN_OR_RETURN(wire::ProgramFile file, wire::ParseProgramFile(bytes));
    for (wire::SavedWeight& weight : file.weights) TW_RETURN_IF_ERROR(AddWeight(std::move(weight)));
    if (math) file.program.set_math(wire::ToProto(*math));
    TW_RETURN_IF_ERROR(SetProgram(std::make_shared<const v1::Program>(std::move(file.program))));
    TW_RETURN_IF_ERROR(DeclareOutputs(file.outputs));
    return std::move(model_);
  }

 private:
  struct Weight {
    wire::SavedWeight saved;
    Operand operand;
  };

  absl::StatusOr<std::span<const std::byte>> ReadBytes(const std::filesystem::path& path) {
    std::error_code error;
    const auto size = static_cast<int64_t>(std::filesystem::file_size(path, error));
    if (error) return Invalid("cannot read it: ", error.message());
    std::ifstream file(path, std::ios::binary);
    if (!file) return Invalid("cannot read it: ", LastSystemError());
    TW_ASSIGN_OR_RETURN(const std::span<std::byte> bytes, model_->Allocate(size, call_));
    return bytes.first(
        static_cast<size_t>(file.read(reinterpret_cast<char*>(bytes.data()), size).gcount()));
  }

  absl::Status AddWeight(wire::SavedWeight weight) {
    // The first format does not align them.
    if (reinterpret_cast<uintptr_t>(weight.bytes.data()) % kAlignment != 0) {
      TW_ASSIGN_OR_RETURN(const std::span<std::byte> copy,
                          model_->Allocate(std::ssize(weight.bytes), call_));
      wire::CopyBytes(weight.bytes, copy.data());
      weight.bytes = copy;
    }
    const std::string handle = weight.handle;
    const Operand operand = model_->AddWeight(weight.bytes);
    weights_.emplace(handle, Weight{std::move(weight), operand});
    return absl::OkStatus();
  }

  absl::Status SetProgram(std::shared_ptr<const v1::Program> message) {
    Program& program = model_->program;
    // The graph takes about as much as the message that it is made from.
    program.graph_bytes = program.loaded_bytes = static_cast<int64_t>(message->SpaceUsedLong());
    TW_RETURN_IF_ERROR(model_->Charge(2 * program.graph_bytes, call_));
    TW_ASSIGN_OR_RETURN(const Translation translation,
                        TranslateProgram(*message, call_.resources.limits));
    TW_ASSIGN_OR_RETURN(model_->math, wire::FromProto(message->math()));
    program.graph = translation.graph;
    for (const Source& source : translation.sources) {
      if (source.constant) {
        TW_ASSIGN_OR_RETURN(program.constants.emplace_back(),
                            Annotate(ReadConstant(*source.tensor), source.label));
      } else {
        const size_t index = model_->inputs.size();
        model_->inputs.push_back(
            {program.graph->declarations[index], program.graph->input_names[index]});
      }
    }
    model_->owner = std::move(message);
    return absl::OkStatus();
  }

  absl::StatusOr<Constant> ReadConstant(const v1::Tensor& tensor) {
    TW_ASSIGN_OR_RETURN(Constant constant,
                        tensor.has_handle() ? FindWeight(tensor) : ReadInline(tensor));
    TW_ASSIGN_OR_RETURN(constant.spec,
                        wire::ApplySteps(std::move(constant.spec), tensor, /*is_constant=*/true));
    constant.spec.resident = true;
    return constant;
  }

  absl::StatusOr<Constant> FindWeight(const v1::Tensor& tensor) const {
    const auto found = weights_.find(tensor.handle());
    if (found == weights_.end()) return Invalid("the file lacks this weight");
    const auto& [saved, operand] = found->second;
    TW_ASSIGN_OR_RETURN(TensorSpec spec, SpecBesideHandle(tensor, saved.dtype, saved.shape));
    return Constant{std::move(spec), operand};
  }

  absl::StatusOr<Constant> ReadInline(const v1::Tensor& tensor) {
    TW_ASSIGN_OR_RETURN(TensorSpec spec, wire::StoredSpec(tensor));
    TW_RETURN_IF_ERROR(CheckInlineStorage(tensor, spec));
    Operand operand = {std::as_bytes(std::span(tensor.data())).data(), model_->AddPackCache()};
    if (!tensor.has_data()) {
      TW_ASSIGN_OR_RETURN(const std::span<std::byte> elements,
                          model_->Allocate(tensor.values_size() * SizeOf(spec.dtype), call_));
      TW_RETURN_IF_ERROR(ConvertValues(tensor, spec.dtype, elements.data()));
      operand.data = elements.data();
    }
    return Constant{std::move(spec), operand};
  }

  absl::Status DeclareOutputs(const std::vector<v1::Input>& declared) {
    if (declared.empty()) return absl::OkStatus();
    if (!std::ranges::equal(declared, model_->program.graph->outputs, {}, &v1::Input::name,
                            &Output::name)) {
      return Invalid("the outputs that the file declares are not those of its program");
    }
    for (const v1::Input& output : declared) {
      TW_ASSIGN_OR_RETURN(const DType dtype, wire::FromProto(output.dtype()));
      model_->outputs.push_back({{dtype,
                                  wire::ToDims(output.shape()),
                                  {output.axis_names().begin(), output.axis_names().end()}},
                                 output.name()});
    }
    return absl::OkStatus();
  }

  Call& call_;
  std::shared_ptr<Model> model_;
  std::map<std::string, Weight> weights_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Model>> ReadModel(const std::filesystem::path& file,
                                                 std::optional<Math> math, Call& call) {
  return ModelReader(call).Read(file, math);
}

}  // namespace tilewire::server
