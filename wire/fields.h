// Reads and writes protobuf's wire format field by field, over bytes that lie in pieces.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream.h"
#include "tilewire/wire/payload.h"

namespace tilewire::wire {

// Presents a payload to protobuf's parsers.
class PayloadStream final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  explicit PayloadStream(const Payload& payload) : pieces_(payload.pieces()) {}

  bool Next(const void** data, int* size) override;
  void BackUp(int count) override;
  bool Skip(int count) override;
  int64_t ByteCount() const override { return position_; }

  // Returns the next `count` bytes, or as many as are left, without a copy.
  Payload Take(int64_t count);

 private:
  // Consumes up to `count` bytes of one piece.
  std::span<const std::byte> Advance(int64_t count);

  std::span<const Payload::Piece> pieces_;  // The first piece is the one being read.
  size_t offset_ = 0;
  int64_t position_ = 0;
};

// Where one field lies in the bytes that a FieldReader reads.
struct Field {
  int number = 0;
  bool delimited = false;
  int64_t begin = 0;    // The position of the tag.
  int64_t content = 0;  // The position of what follows the tag and, if delimited, the length.
  int64_t end = 0;
  std::optional<uint64_t> varint;

  int64_t size() const { return end - content; }
};

// Steps through the fields of a message of at most kMaxMessageBytes, and those nested in it.
class FieldReader {
 public:
  explicit FieldReader(const Payload& serialized) : stream_(serialized), input_(&stream_) {}

  int64_t position() const { return input_.CurrentPosition(); }

  // Returns the next field, or nothing if it is malformed or passes `end`. The content of a
  // delimited field is left unread: either skip it or read the fields inside it.
  std::optional<Field> Next(int64_t end);
  void Skip(const Field& field) {
    std::ignore = input_.Skip(static_cast<int>(field.end - position()));
  }

 private:
  PayloadStream stream_;
  google::protobuf::io::CodedInputStream input_;
};

// The tag and the length that start a delimited field.
std::string DelimitedHeader(int number, int64_t size);
std::string VarintField(int number, uint64_t value);

}  // namespace tilewire::wire
