// Cuts what is large into messages that stock clients accept.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "core/base/table.h"
#include "core/io/file_sink.h"
#include "server/service/service.h"

namespace steelyard::server {

// Sends files as FileChunks, or as the `file` of another message.
template <typename Message>
FileSink FilesTo(Send<Message> send) {
  return [send](std::string_view name, std::string_view piece) {
    Message message;
    v1::FileChunk* chunk = nullptr;
    if constexpr (std::is_same_v<Message, v1::FileChunk>) {
      chunk = &message;
    } else {
      chunk = message.mutable_file();
    }
    chunk->set_name(name.data(), name.size());
    chunk->set_data(piece.data(), piece.size());
    return send(message);
  };
}

// Column after column, each in at least one chunk: `texts` if it has any, and else `numbers`.
absl::Status SendColumns(const Table& table, Send<v1::TablePart> send);

}  // namespace steelyard::server
