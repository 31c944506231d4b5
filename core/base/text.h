// Small pieces of messages.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace steelyard {

// "; did you mean 'x'?" for the nearest of `known`, or nothing if none is near.
std::string Suggestion(std::string_view name, std::span<const std::string> known);

// 'text', cut short if it is long.
std::string Quoted(std::string_view text);

// The shortest text that reads back as the same double.
std::string FormatNumber(double value);

// As in "1.5 GB".
std::string FormatBytes(double bytes);

}  // namespace steelyard
