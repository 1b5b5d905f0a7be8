// Conversions between messages and the engine's types, and the handle's encoding.
#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include "absl/strings/ascii.h"
#include "tilewire/tests/support/tensors.h"
#include "tilewire/wire/handle.h"
#include "tilewire/wire/options.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::wire {
namespace {

using test::Must;
using testing::ElementsAre;
using testing::HasSubstr;

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

absl::StatusOr<TensorSpec> SpecOf(const std::string& text) {
  const auto tensor = FromText<v1::Tensor>(text);
  const absl::StatusOr<TensorSpec> stored = StoredSpec(tensor);
  return stored.ok() ? ApplySteps(*stored, tensor) : stored;
}

template <typename T>
std::string ErrorOf(const absl::StatusOr<T>& result) {
  EXPECT_TRUE(absl::IsInvalidArgument(result.status())) << result.status();
  return std::string(result.status().message());
}

// A tensor's name is its position among the operands.
absl::StatusOr<std::vector<Stage>> ReadStages(const v1::Map& map) {
  return FromProto(
      {map.stages().data(), static_cast<size_t>(map.stages_size())},
      [](const v1::Tensor& tensor, const std::string&) { return std::stoi(tensor.name()); });
}

TEST(Handle, IsTheSha256OfTheDocumentedEncoding) {
  // From Python's hashlib.
  const std::string expected = "89c76e7a6d73139caf531f4d886f598a8987e0a6b5a054ee7b1f8eb95ea7be0b";
  Sha256 hash = StartTensorHandle(DType::kUInt8, {2, 3});
  hash.Update("ab");
  hash.Update("cdef");
  EXPECT_EQ(hash.Finish(), expected);
  EXPECT_TRUE(IsHandle(expected));
  EXPECT_FALSE(IsHandle(expected.substr(1)));
  EXPECT_FALSE(IsHandle(absl::AsciiStrToUpper(expected)));
}

TEST(Conversions, EnumsAgreeByName) {
  for (int number = 1; number <= v1::Dtype_MAX; ++number) {
    const DType dtype = Must(FromProto(static_cast<v1::Dtype>(number)));
    EXPECT_EQ("DTYPE_" + absl::AsciiStrToUpper(Name(dtype)), v1::Dtype_Name(number));
    EXPECT_EQ(ToProto(dtype), number);
  }
  for (int number = 1; number <= v1::Activation_MAX; ++number) {
    const auto request =
        FromText<v1::Map>(absl::StrCat("stages { activate { function: ", number, " } }"));
    const Stage stage = Must(ReadStages(request)).at(0);
    EXPECT_EQ("ACTIVATION_" + absl::AsciiStrToUpper(Name(std::get<ActivateStage>(stage).function)),
              v1::Activation_Name(number));
  }
}

TEST(Conversions, StepsApplyInOrderAndSurviveTheWayBack) {
  const std::string text = R"(
      dtype: DTYPE_UINT64 layout { shape: [2, 3] strides: [-3, 1] offset: 3 }
      steps { permute { axes: [1, 0] } } steps { reshape { shape: [1, -1] } }
      steps { expand { shape: [4, 6] } } steps { flip { axes: 1 } }
      steps { slice { ranges { start: 1 } ranges { stop: 5 step: 2 } } }
      steps { pad { pads { before: 1 } pads { after: 2 } value { unsigned_integer: 18446744073709551615 } } })";
  EXPECT_THAT(Must(SpecOf(text)).shape(), ElementsAre(4, 5));
  const auto tensor = FromText<v1::Tensor>(text);
  for (const v1::ViewStep& step : tensor.steps()) {
    EXPECT_EQ(ToProto(Must(FromProto(step))).DebugString(), step.DebugString());
  }
}

TEST(Conversions, BadTensorsNameTheField) {
  EXPECT_EQ(ErrorOf(SpecOf("")), "dtype is not set");
  EXPECT_EQ(ErrorOf(SpecOf("dtype: 99")), "dtype 99 is unknown");
  EXPECT_THAT(ErrorOf(SpecOf("dtype: 1 layout { shape: -1 }")), HasSubstr("layout: "));
  EXPECT_THAT(
      ErrorOf(SpecOf("dtype: 1 layout { shape: [2, 2] offset: 1 tiling { rows: 1 columns: 1 } }")),
      HasSubstr("tiling excludes"));
  EXPECT_THAT(ErrorOf(SpecOf("dtype: 1 steps { reshape {} } steps {}")), HasSubstr("steps[1]: "));
  EXPECT_THAT(
      ErrorOf(SpecOf(
          "dtype: DTYPE_Q4_0 layout { shape: [2, 32] } steps { slice { ranges { stop: 1 } } }")),
      HasSubstr("only be transposed"));
}

TEST(Conversions, AnOrderOfAxesBecomesStrides) {
  const v1::ResultOptions options = ToResultOptions({2, 3, 4}, OrderedLayout{{2, 0, 1}});
  EXPECT_THAT(std::get<StridedLayout>(Must(FromProto(options))).strides, ElementsAre(3, 1, 6));
  EXPECT_TRUE(std::holds_alternative<RowMajorLayout>(Must(FromProto(v1::ResultOptions()))));
}

TEST(Conversions, EveryStageSurvivesTheWayBack) {
  const auto sent = FromText<v1::Map>(R"(
      stages { scale { alpha: 2 } } stages { bias { values { name: "0" } axis: 0 } }
      stages { add { values { name: "1" } beta: 0 } }
      stages { activate { function: ACTIVATION_LEAKY_RELU slope: 0.5 } } stages { clamp { high: 6 } }
      stages { requantize { multipliers: 5 exponents: -1 zero_point: 3 rounding: ROUNDING_SINGLE axis: -1 } }
      stages { integer_scale { offsets: 1 multipliers: 2 shift: 3 } }
      stages { fixed_point_tanh { zero: 1 amplitude: 2 } } stages { dequantize { scales: [1, 2] axis: 1 } }
      stages { dequantize { scales_tensor { name: "2" } } }
      stages { requantize { rounding: ROUNDING_DOUBLE multipliers_tensor { name: "3" } exponents_tensor { name: "4" } } }
      stages { integer_scale { offsets_tensor { name: "5" } multipliers_tensor { name: "6" } } }
      stages { quantize { scale: 0.5 zero_point: 1 } } stages { cast { dtype: DTYPE_INT8 truncate: true } })");
  const auto write = [](int operand, v1::Tensor* tensor) {
    tensor->set_name(std::to_string(operand));
    return absl::OkStatus();
  };
  v1::Map returned;
  ASSERT_TRUE(ToProto(Must(ReadStages(sent)), write, returned.mutable_stages()).ok());
  EXPECT_EQ(returned.DebugString(), sent.DebugString());
}

TEST(Conversions, BadOptionsNameTheField) {
  const auto error = [](const std::string& text) {
    return ErrorOf(ReadStages(FromText<v1::Map>(text)));
  };
  EXPECT_THAT(error("stages { scale {} } stages {}"), HasSubstr("stages[1]: "));
  EXPECT_EQ(error("stages { bias {} }"), "stages[0]: bias: values is not set");
  EXPECT_EQ(error("stages { requantize { rounding: 9 } }"),
            "stages[0]: requantize: rounding 9 is unknown");
  EXPECT_EQ(ErrorOf(FromProto(FromText<v1::Window>("auto_pad: 7"))), "auto_pad 7 is unknown");
  EXPECT_EQ(ErrorOf(FromProto(FromText<v1::MatMulRequest>("math: 7").math())), "math 7 is unknown");
}

}  // namespace
}  // namespace tilewire::wire
