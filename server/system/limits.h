// What a client may ask of the server. docs/lab-server.md lists these with the limits of core.
#pragma once

#include <chrono>
#include <cstddef>

namespace steelyard::server {

// One Evaluate. Its reply then fits the 4 MiB that stock gRPC clients accept.
inline constexpr size_t kMostPoints = 65'536;
inline constexpr size_t kMostPointValues = 100'000;
inline constexpr size_t kMostHealthPoints = 1'000;

// Doubles in one message of a stream.
inline constexpr size_t kChunkValues = 65'536;

// A longer gRPC status would reach the client as an unrelated error.
inline constexpr size_t kLongestError = 1'000;

inline constexpr size_t kMostUploadParts = 100'000;
inline constexpr size_t kMostDrawTables = 1'000;
inline constexpr size_t kLongestRequestKey = 256;
inline constexpr size_t kMostActiveRunsPerUser = 256;
inline constexpr size_t kShortestIdPrefix = 8;

// A stream whose client neither reads nor writes for this long is cancelled.
inline constexpr std::chrono::seconds kStreamPatience(120);

}  // namespace steelyard::server
