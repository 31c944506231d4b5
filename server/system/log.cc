#include "server/system/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <array>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "core/base/status.h"

namespace steelyard::server {
namespace {

spdlog::logger& Logger() {
  static spdlog::logger* const logger = [] {
    auto* made = new spdlog::logger("", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("time=%Y-%m-%dT%H:%M:%S.%eZ level=%l %v", spdlog::pattern_time_type::utc);
    made->set_level(spdlog::level::err);
    return made;
  }();
  return *logger;
}

spdlog::level::level_enum SpdlogLevel(Level level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  return kLevels[static_cast<size_t>(level)];
}

std::string LogValue(const std::string& value) {
  const auto plain = [](char c) { return absl::ascii_isgraph(c) && c != '"' && c != '='; };
  if (!value.empty() && std::ranges::all_of(value, plain)) return value;
  return Cat("\"", absl::Utf8SafeCEscape(value), "\"");
}

}  // namespace

void SetLogLevel(Level least) { Logger().set_level(SpdlogLevel(least)); }

bool IsLogged(Level level) { return Logger().should_log(SpdlogLevel(level)); }

void Log(Level level, std::string_view event,
         std::initializer_list<std::pair<std::string_view, std::string>> fields) {
  if (!IsLogged(level)) return;
  std::string line = Cat("event=", event);
  for (const auto& [key, value] : fields) line += Cat(" ", key, "=", LogValue(value));
  Logger().log(SpdlogLevel(level), spdlog::string_view_t(line));
}

}  // namespace steelyard::server
