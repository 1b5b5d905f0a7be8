// What protobuf 3.21, which Debian has, spells differently from its current releases.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "google/protobuf/arena.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/stubs/common.h"

#define TW_OLD_PROTOBUF (GOOGLE_PROTOBUF_VERSION < 4022000)

namespace tilewire::wire {

template <typename Message>
Message* NewMessage(google::protobuf::Arena* arena) {
  return static_cast<Message*>(Message::default_instance().New(arena));
}

// While one of these lives, protobuf 3.21 does not log text that is not UTF-8. Later releases log
// through Abseil, which has no such switch.
#if TW_OLD_PROTOBUF
using QuietParsing = google::protobuf::LogSilencer;
#else
struct [[maybe_unused]] QuietParsing {};
#endif

// Keeps the first error of a tokenizer.
class FirstError final : public google::protobuf::io::ErrorCollector {
 public:
#if TW_OLD_PROTOBUF
  void AddError(int line, int /*column*/, const std::string& message) override {
#else
  void RecordError(int line, int /*column*/, absl::string_view message) override {
#endif
    if (text.empty()) text = "line " + std::to_string(line + 1) + ": " + std::string(message);
  }

  std::string text;
};

}  // namespace tilewire::wire
