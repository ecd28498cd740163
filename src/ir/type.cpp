#include "ir/type.h"

#include <charconv>

#include "support/error.h"
#include "support/text.h"

namespace tw {
namespace {

struct NamedType {
  std::string_view name;
  DataType type;
};

constexpr NamedType kNames[] = {
    {"bool", kBool},       {"index", kIndex},     {"int8", kInt8},       {"int16", kInt16},
    {"int32", kInt32},     {"int64", kInt64},     {"uint8", kUInt8},     {"uint16", kUInt16},
    {"uint32", kUInt32},   {"uint64", kUInt64},   {"float16", kFloat16}, {"bfloat16", kBFloat16},
    {"float32", kFloat32}, {"float64", kFloat64}, {"handle", kHandle},
};

}  // namespace

std::string to_string(DataType type) {
  for (const auto& [name, scalar] : kNames) {
    if (scalar == type.element()) {
      return type.is_vector() ? fmt::format("{}x{}", name, type.lanes) : std::string(name);
    }
  }
  TW_UNREACHABLE();
}

DataType parse_dtype(std::string_view text) {
  std::vector<std::string> known;
  for (const auto& [name, scalar] : kNames) {
    known.emplace_back(name);
    if (text == name) return scalar;
    if (!text.starts_with(name) || text[name.size()] != 'x') continue;
    int64_t lanes = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data() + name.size() + 1, end, lanes).ptr == end && lanes > 0 &&
        lanes <= kMaxLanes) {
      return scalar.with_lanes(lanes);
    }
  }
  fail(ErrorKind::Value, "unknown data type '{}'{}; the types are {}", text, suggestion(text, known),
       joined(known));
}

}  // namespace tw
