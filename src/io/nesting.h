// Looks at JSON and CBOR before nlohmann::json does, since it has no limit on their depth.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace kldiv::io {

inline constexpr int kMostDepth = 32;

struct JsonOutline {
  std::size_t outer_keys = 0;  // With repeats, which the parser drops
  std::optional<std::size_t> too_deep_at;
};

inline JsonOutline outline_json(std::string_view text) {
  JsonOutline outline;
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size() && !outline.too_deep_at; ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == ':' && depth == 1) ++outline.outer_keys;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kMostDepth) outline.too_deep_at = at;
  }
  return outline;
}

// Where the first item starts that lies too deep, or that does not state a length that fits.
inline std::optional<std::size_t> find_unbounded_cbor(std::span<const std::uint8_t> bytes) {
  enum Major { byte_string = 2, text_string, array, map };
  std::vector<std::uint64_t> items_left{1};  // In each list that is open
  for (std::size_t at = 0; at < bytes.size() && !items_left.empty();) {
    const std::size_t start = at++;
    const int major = bytes[start] / 32;
    const std::size_t code = bytes[start] % 32;
    const std::size_t width = code < 24 ? 0 : std::size_t{1} << (code - 24);
    if (width > 8 || width > bytes.size() - at) return start;
    std::uint64_t length = width == 0 ? code : 0;
    for (std::size_t i = 0; i < width; ++i) length = length * 256 + bytes[at++];
    if (major >= byte_string && major <= map && length > bytes.size() - at) return start;
    --items_left.back();
    if (major == byte_string || major == text_string) at += length;
    if (major == array || major == map) items_left.push_back(major == map ? 2 * length : length);
    if (items_left.size() > kMostDepth + 1) return start;
    while (!items_left.empty() && items_left.back() == 0) items_left.pop_back();
  }
  return std::nullopt;
}

}  // namespace kldiv::io
