// Holds the codec to protobuf's own serializer and parser.
#include "tilewire/wire/codec.h"

#include <gmock/gmock.h>
#include <google/protobuf/util/message_differencer.h>
#include <grpc/grpc.h>
#include <grpcpp/support/byte_buffer.h>
#include <gtest/gtest.h>

#include "tilewire/tests/support/random.h"
#include "tilewire/tests/support/tensors.h"
#include "tilewire/v1/service.pb.h"
#include "tilewire/wire/protobuf_versions.h"
#include "tilewire/wire/slices.h"

namespace tilewire::wire {
namespace {

using google::protobuf::util::MessageDifferencer;
using test::Must;
using test::Random;

constexpr int64_t kLarge = 3 * kMinPayloadBytes;

std::string RandomBytes(Random& random, int64_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.Bits());
  return bytes;
}

std::string Flatten(const Payload& payload) {
  std::string bytes(payload.size(), '\0');
  payload.CopyTo(reinterpret_cast<std::byte*>(bytes.data()));
  return bytes;
}

// Each piece is an allocation of its own, so that reading past one is caught.
Payload Fragment(Random& random, const std::string& bytes) {
  Payload payload;
  for (size_t begin = 0; begin < bytes.size();) {
    const size_t size = random.Int(1, random.OneIn(2) ? 3 : 5000);
    payload.Append(Payload(bytes.substr(begin, size)));
    begin += size;
  }
  return payload;
}

// Puts the payloads back where protobuf would have left them.
void Restore(const Payloads& payloads, v1::MatMulRequest& request) {
  std::vector<v1::Tensor*> tensors;
  if (request.has_a()) tensors.push_back(request.mutable_a());
  if (request.has_b()) tensors.push_back(request.mutable_b());
  for (v1::Stage& stage : *request.mutable_stages()) {
    if (stage.bias().has_values()) tensors.push_back(stage.mutable_bias()->mutable_values());
    if (stage.add().has_values()) tensors.push_back(stage.mutable_add()->mutable_values());
  }
  for (v1::Tensor* tensor : tensors) {
    if (!tensor->has_streamed()) continue;
    const absl::StatusOr<const Payload*> payload = FindPayload(payloads, tensor->streamed());
    if (payload.ok()) tensor->set_data(Flatten(**payload));
  }
}

v1::MatMulRequest SampleRequest(Random& random) {
  v1::MatMulRequest request;
  request.mutable_a()->set_dtype(v1::DTYPE_UINT8);
  request.mutable_a()->set_data(RandomBytes(random, kLarge));
  request.mutable_a()->set_keep(true);
  request.mutable_b()->set_data(
      RandomBytes(random, random.Pick<int64_t>({0, 7, kMinPayloadBytes})));
  request.add_stages()->mutable_scale()->set_alpha(2);
  request.add_stages()->mutable_bias()->mutable_values()->set_data(RandomBytes(random, kLarge));
  request.set_math(v1::MATH_FAST);
  return request;
}

TEST(Codec, DecodesWhatProtobufWroteHoweverItIsFragmented) {
  Random random(1);
  for (int i = 0; i < 50; ++i) {
    const v1::MatMulRequest sent = SampleRequest(random);
    v1::MatMulRequest received;
    const Payloads payloads = Must(Decode(Fragment(random, sent.SerializeAsString()), &received));
    EXPECT_TRUE(received.a().has_streamed());
    Restore(payloads, received);
    ASSERT_TRUE(MessageDifferencer::Equals(sent, received));
  }
}

TEST(Codec, EncodesTheBytesThatProtobufWould) {
  Random random(2);
  for (const int64_t size : {int64_t{0}, int64_t{1}, kLarge}) {
    const std::string bytes = RandomBytes(random, size);
    v1::RunResponse plain;
    plain.set_handle("h");
    (*plain.mutable_outputs())["y"].set_dtype(v1::DTYPE_INT8);
    v1::RunResponse lifted = plain;
    (*plain.mutable_outputs())["y"].set_data(bytes);
    (*lifted.mutable_outputs())["y"].mutable_streamed();
    EXPECT_EQ(Flatten(Must(Encode(lifted, {Fragment(random, bytes)}))), plain.SerializeAsString());
  }
}

TEST(Codec, CopiesNoTensorOnTheWayThroughGrpc) {
  grpc_init();
  const auto bytes = std::make_shared<std::vector<std::byte>>(kLarge);
  v1::PutTensorRequest request;
  request.mutable_tensor()->mutable_streamed();
  {
    const grpc::ByteBuffer buffer = ToByteBuffer(Must(Encode(request, {Payload(*bytes, bytes)})));
    EXPECT_GT(bytes.use_count(), 1);
    const Payloads payloads = Must(Decode(Must(FromByteBuffer(buffer)), &request));
    const Payload& arrived = *Must(FindPayload(payloads, request.tensor().streamed()));
    ASSERT_EQ(arrived.pieces().size(), 1);
    EXPECT_EQ(arrived.pieces().front().bytes.data(), bytes->data());
  }
  EXPECT_EQ(bytes.use_count(), 1);
}

TEST(Codec, LeavesAProgramsConstantsInPlace) {
  v1::RunRequest request;
  const std::string bytes(kLarge, 'x');
  request.mutable_program()->add_nodes()->mutable_map()->mutable_x()->set_data(bytes);
  (*request.mutable_inputs())["x"].set_data(bytes);
  EXPECT_EQ(Must(Decode(Payload(request.SerializeAsString()), &request)).size(), 1);
  EXPECT_EQ(request.program().nodes(0).map().x().data(), bytes);
}

TEST(Codec, MergesRepeatedFieldsAsProtobufDoes) {
  Random random(3);
  const std::string bytes =
      SampleRequest(random).SerializeAsString() + SampleRequest(random).SerializeAsString();
  v1::MatMulRequest expected;
  ASSERT_TRUE(expected.ParseFromString(bytes));
  v1::MatMulRequest received;
  Restore(Must(Decode(Payload(bytes), &received)), received);
  EXPECT_TRUE(MessageDifferencer::Equals(expected, received));
}

TEST(Codec, AgreesWithProtobufOnDamagedBytes) {
  const QuietParsing silencer;
  Random random(4);
  const std::string whole = SampleRequest(random).SerializeAsString();
  int refused = 0;
  for (int i = 0; i < 2000; ++i) {
    std::string bytes = whole;
    // Near the start, the middle and the end lie the tags and lengths.
    const int64_t near =
        random.Pick<int64_t>({0, kLarge, std::ssize(whole) - kLarge - 20, std::ssize(whole) - 20});
    bytes[near + random.Int(0, 19)] = static_cast<char>(random.Bits());
    if (random.OneIn(4)) bytes.resize(random.Int(0, std::ssize(bytes)));

    v1::MatMulRequest expected;
    v1::MatMulRequest received;
    const absl::StatusOr<Payloads> payloads = Decode(Fragment(random, bytes), &received);
    ASSERT_EQ(payloads.ok(), expected.ParseFromString(bytes)) << i;
    if (!payloads.ok()) {
      ASSERT_TRUE(absl::IsInvalidArgument(payloads.status()));
      ++refused;
      continue;
    }
    Restore(*payloads, received);
    ASSERT_EQ(received.SerializeAsString(), expected.SerializeAsString()) << i;
  }
  EXPECT_GT(refused, 100);
}

TEST(Codec, FindsNoPayloadForAStreamedFieldThatThePeerSet) {
  v1::MatMulRequest request;
  request.mutable_a()->set_data(std::string(kLarge, 'x'));
  request.mutable_b()->mutable_streamed()->set_size(kLarge + 1);
  const Payloads payloads = Must(Decode(Payload(request.SerializeAsString()), &request));
  EXPECT_TRUE(absl::IsInvalidArgument(FindPayload(payloads, request.b().streamed()).status()));
}

TEST(Codec, RefusesAMessageOverTwoGibibytes) {
  const Payload piece(std::string(kChunkBytes, 'x'));
  Payload huge;
  while (huge.size() <= kMaxMessageBytes) huge.Append(piece);
  v1::PutTensorRequest request;
  request.mutable_tensor()->mutable_streamed();
  EXPECT_TRUE(absl::IsResourceExhausted(Encode(request, {huge}).status()));
  EXPECT_TRUE(absl::IsResourceExhausted(Decode(huge, &request).status()));
}

TEST(Chunks, AreOrdinaryMessages) {
  Random random(5);
  for (const uint32_t id : {0U, 300U}) {
    v1::ExecuteRequest plain;
    plain.mutable_chunk()->set_id(id);
    plain.mutable_chunk()->set_data(RandomBytes(random, kLarge));
    v1::ExecuteRequest parsed;
    ASSERT_TRUE(parsed.ParseFromString(Flatten(EncodeChunk({id, Payload(plain.chunk().data())}))));
    EXPECT_TRUE(MessageDifferencer::Equals(plain, parsed));

    // The second form has an unknown field after the chunk.
    for (const std::string& bytes :
         {plain.SerializeAsString(), plain.SerializeAsString() + "\xf8\x07\x01"}) {
      const Chunk chunk = Must(DecodeStreamed(Fragment(random, bytes), &parsed)).value();
      EXPECT_EQ(chunk.id, id);
      EXPECT_EQ(Flatten(chunk.data), plain.chunk().data());
      EXPECT_FALSE(DecodeStreamed(Payload(bytes.substr(0, kLarge)), &parsed).ok());
    }
  }
}

TEST(Chunks, AHeaderIsNoChunk) {
  v1::ExecuteRequest header;
  header.mutable_get_tensor()->set_handle("h");
  v1::ExecuteRequest parsed;
  EXPECT_FALSE(Must(DecodeStreamed(Must(Encode(header)), &parsed)).has_value());
  EXPECT_EQ(parsed.get_tensor().handle(), "h");
}

}  // namespace
}  // namespace tilewire::wire
