#include "server/catalog/ids.h"

#include <google/protobuf/reflection.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>

#include "core/ids/sha256.h"

namespace steelyard::server {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

absl::Status HashMessage(const Message& message, Sha256& hash);

// `index` is ignored for a field that is not repeated.
absl::Status HashValue(const Message& message, const FieldDescriptor* field, int index,
                       Sha256& hash) {
  const auto& reflection = *message.GetReflection();
#define STEELYARD_FIELD_VALUE(Type)                                           \
  (field->is_repeated() ? reflection.GetRepeated##Type(message, field, index) \
                        : reflection.Get##Type(message, field))
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return HashMessage(STEELYARD_FIELD_VALUE(Message), hash);
    case FieldDescriptor::CPPTYPE_STRING:
      hash.Text(STEELYARD_FIELD_VALUE(String));
      break;
    case FieldDescriptor::CPPTYPE_DOUBLE:
      hash.Integer(std::bit_cast<uint64_t>(STEELYARD_FIELD_VALUE(Double)));
      break;
    case FieldDescriptor::CPPTYPE_INT32:
      hash.Integer(STEELYARD_FIELD_VALUE(Int32));
      break;
    case FieldDescriptor::CPPTYPE_INT64:
      hash.Integer(STEELYARD_FIELD_VALUE(Int64));
      break;
    case FieldDescriptor::CPPTYPE_UINT64:
      hash.Integer(STEELYARD_FIELD_VALUE(UInt64));
      break;
    case FieldDescriptor::CPPTYPE_BOOL:
      hash.Integer(STEELYARD_FIELD_VALUE(Bool) ? 1 : 0);
      break;
    case FieldDescriptor::CPPTYPE_ENUM:
      if (field->enum_type()->FindValueByNumber(STEELYARD_FIELD_VALUE(EnumValue)) == nullptr) {
        return BadInput("this server does not know that value of ", field->full_name());
      }
      hash.Integer(STEELYARD_FIELD_VALUE(EnumValue));
      break;
    default:
      return absl::InternalError(Cat(field->full_name(), " has no canonical form"));
  }
#undef STEELYARD_FIELD_VALUE
  return absl::OkStatus();
}

// Protobuf keeps a map in no order. Those of a spec are from names to doubles.
absl::Status HashMap(const Message& message, const FieldDescriptor* field, Sha256& hash) {
  if (field->message_type()->map_value()->cpp_type() != FieldDescriptor::CPPTYPE_DOUBLE)
    return absl::InternalError(Cat("a model's id cannot be made from the map ", field->name()));
  std::map<std::string, double> sorted;
  for (const Message& entry :
       message.GetReflection()->GetRepeatedFieldRef<Message>(message, field)) {
    const auto& reflection = *entry.GetReflection();
    sorted[reflection.GetString(entry, entry.GetDescriptor()->map_key())] =
        reflection.GetDouble(entry, entry.GetDescriptor()->map_value());
  }
  for (const auto& [name, value] : sorted) hash.Text(name).Integer(std::bit_cast<uint64_t>(value));
  return absl::OkStatus();
}

absl::Status HashMessage(const Message& message, Sha256& hash) {
  const auto& reflection = *message.GetReflection();
  if (const auto& unknown = reflection.GetUnknownFields(message); !unknown.empty()) {
    return BadInput("this server does not know field ", unknown.field(0).number(), " of ",
                    message.GetTypeName(), ": it is older than the client");
  }
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  hash.Integer(fields.size());
  for (const FieldDescriptor* field : fields) {
    const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 1;
    hash.Integer(field->number()).Integer(count);
    if (field->is_map()) {
      RETURN_IF_ERROR(HashMap(message, field, hash));
      continue;
    }
    for (int i = 0; i < count; ++i) RETURN_IF_ERROR(HashValue(message, field, i, hash));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> ModelId(const v1::ModelSpec& spec) {
  v1::ModelSpec content = spec;
  content.clear_source();
  Sha256 hash;
  hash.Text("steelyard model 1");
  RETURN_IF_ERROR(HashMessage(content, hash));
  return hash.HexDigest();
}

}  // namespace steelyard::server
