#pragma once

#include <google/protobuf/message.h>

#include <string>

namespace steelyard {

// Protobuf's JSON, with the schema's own field names and with default values printed.
std::string MessageJson(const google::protobuf::Message& message, bool indented);

}  // namespace steelyard
