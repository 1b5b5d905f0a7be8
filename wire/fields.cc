// Walks protobuf's wire format with the library's own coded streams.
#include "tilewire/wire/fields.h"

#include <algorithm>
#include <array>
#include <limits>

#include "google/protobuf/wire_format_lite.h"

namespace tilewire::wire {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedOutputStream;

std::string TagAndVarint(int number, WireFormatLite::WireType type, uint64_t value) {
  std::array<uint8_t, 15> bytes{};
  uint8_t* end =
      CodedOutputStream::WriteTagToArray(WireFormatLite::MakeTag(number, type), bytes.data());
  return {bytes.data(), CodedOutputStream::WriteVarint64ToArray(value, end)};
}

}  // namespace

std::span<const std::byte> PayloadStream::Advance(int64_t count) {
  if (!pieces_.empty() && offset_ == pieces_.front().bytes.size()) {
    pieces_ = pieces_.subspan(1);
    offset_ = 0;
  }
  if (pieces_.empty()) return {};
  std::span<const std::byte> bytes = pieces_.front().bytes.subspan(offset_);
  bytes = bytes.first(std::min(count, std::ssize(bytes)));
  offset_ += bytes.size();
  position_ += std::ssize(bytes);
  return bytes;
}

bool PayloadStream::Next(const void** data, int* size) {
  const std::span<const std::byte> bytes = Advance(std::numeric_limits<int>::max());
  *data = bytes.data();
  *size = static_cast<int>(bytes.size());
  return !bytes.empty();
}

void PayloadStream::BackUp(int count) {
  offset_ -= count;
  position_ -= count;
}

bool PayloadStream::Skip(int count) {
  const int64_t target = position_ + count;
  while (position_ < target) {
    if (Advance(target - position_).empty()) return false;
  }
  return true;
}

Payload PayloadStream::Take(int64_t count) {
  Payload taken;
  while (taken.size() < count) {
    const std::span<const std::byte> bytes = Advance(count - taken.size());
    if (bytes.empty()) break;
    taken.Append(Payload::Piece{bytes, pieces_.front().owner});
  }
  return taken;
}

std::optional<Field> FieldReader::Next(int64_t end) {
  Field field{.begin = position()};
  const uint32_t tag = input_.ReadTag();
  field.number = WireFormatLite::GetTagFieldNumber(tag);
  if (field.number == 0) return std::nullopt;

  const WireFormatLite::WireType type = WireFormatLite::GetTagWireType(tag);
  field.delimited = type == WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
  uint64_t value = 0;
  const bool has_varint = field.delimited || type == WireFormatLite::WIRETYPE_VARINT;
  const bool read =
      has_varint ? input_.ReadVarint64(&value) : WireFormatLite::SkipField(&input_, tag);
  field.content = field.end = position();
  if (!read || field.end > end) return std::nullopt;

  if (field.delimited) {
    if (value > static_cast<uint64_t>(end - field.content)) return std::nullopt;
    field.end += static_cast<int64_t>(value);
  } else if (has_varint) {
    field.varint = value;
  }
  return field;
}

std::string DelimitedHeader(int number, int64_t size) {
  return TagAndVarint(number, WireFormatLite::WIRETYPE_LENGTH_DELIMITED, size);
}

std::string VarintField(int number, uint64_t value) {
  return TagAndVarint(number, WireFormatLite::WIRETYPE_VARINT, value);
}

}  // namespace tilewire::wire
