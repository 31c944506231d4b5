// The log: one line of key=value pairs for each event, on standard error.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace steelyard::server {

enum class Level : uint8_t { kDebug, kInfo, kWarning, kError };

// Until this is called, only errors are written.
void SetLogLevel(Level least);
bool IsLogged(Level level);

// Values are quoted and escaped where need be, so no text of a user's can forge a line.
void Log(Level level, std::string_view event,
         std::initializer_list<std::pair<std::string_view, std::string>> fields = {});

}  // namespace steelyard::server
