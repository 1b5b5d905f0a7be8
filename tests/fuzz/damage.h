// Finds the parts of messages, and spoils messages that were valid.
#pragma once

#include <string>
#include <vector>

#include "google/protobuf/message.h"
#include "tilewire/tests/fuzz/choices.h"

namespace tilewire::fuzz {

// The message and all those inside it.
std::vector<google::protobuf::Message*> AllParts(google::protobuf::Message& message);

template <typename Part>
std::vector<Part*> PartsOfType(google::protobuf::Message& message) {
  std::vector<Part*> found;
  for (google::protobuf::Message* part : AllParts(message)) {
    if (auto* typed = dynamic_cast<Part*>(part)) found.push_back(typed);
  }
  return found;
}

// The message inside an ExecuteRequest or an ExecuteResponse.
inline google::protobuf::Message& CallIn(google::protobuf::Message& wrapper) {
  return *AllParts(wrapper).at(1);
}

// Null if the message has no such field.
template <typename Part>
Part* FieldOf(google::protobuf::Message& message, const std::string& name) {
  const auto* field = message.GetDescriptor()->FindFieldByName(name);
  if (field == nullptr) return nullptr;
  return dynamic_cast<Part*>(message.GetReflection()->MutableMessage(&message, field));
}

// Clears one field anywhere in the message, or gives it an extreme value or another entry.
void DamageField(Choices& choices, google::protobuf::Message& message);

// Changes, drops or repeats some bytes.
void DamageBytes(Choices& choices, std::string& bytes);

}  // namespace tilewire::fuzz
