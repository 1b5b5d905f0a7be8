// Spoils messages that were valid.
#pragma once

#include <string>
#include <vector>

#include "google/protobuf/message.h"
#include "tilewire/tests/fuzz/choices.h"

namespace tilewire::fuzz {

// The message and all those inside it.
std::vector<google::protobuf::Message*> AllParts(google::protobuf::Message& message);

// Clears one field anywhere in the message, or gives it an extreme value or another entry.
void DamageField(Choices& choices, google::protobuf::Message& message);

// Changes, drops or repeats some bytes.
void DamageBytes(Choices& choices, std::string& bytes);

}  // namespace tilewire::fuzz
