// All in this header, so that the command line can use it without linking the readers.
#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/type_resolver_util.h>

#include <string>

namespace steelyard {

// Protobuf's JSON, with the schema's own field names and with maps in the order of their keys.
inline std::string MessageJson(const google::protobuf::Message& message, bool indented,
                               bool with_defaults = true) {
  namespace protobuf = google::protobuf;
  static auto* const resolver = protobuf::util::NewTypeResolverForDescriptorPool(
      "types", protobuf::DescriptorPool::generated_pool());
  std::string bytes;
  {
    protobuf::io::StringOutputStream stream(&bytes);
    protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    static_cast<void>(message.SerializeToCodedStream(&coded));
  }
  protobuf::util::JsonPrintOptions options;
  options.add_whitespace = indented;
  options.preserve_proto_field_names = true;
#if GOOGLE_PROTOBUF_VERSION >= 5026000
  options.always_print_fields_with_no_presence = with_defaults;
#else
  options.always_print_primitive_fields = with_defaults;
#endif
  std::string json;
  // Only the well-known types, which our schema does not use, can make this fail.
  static_cast<void>(protobuf::util::BinaryToJsonString(
      resolver, "types/" + std::string(message.GetTypeName()), bytes, &json, options));
  return json;
}

}  // namespace steelyard
