#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tw {

enum class TypeCode : uint8_t {
  Bool,    ///< One byte in memory: false is 0, true is stored as 1, and any other byte loads as true.
  Int,     ///< Data. Two's complement; wraps.
  UInt,    ///< Data; wraps.
  Index,   ///< Loop variables, shapes and subscripts. Never wraps, and is never stored in a buffer.
  Float,   ///< IEEE 754, rounding to nearest even.
  BFloat,  ///< The upper half of a float32.
  Handle,  ///< An address, as wide as the target's. It is only passed along, and is never stored in a buffer.
};

/// The type of a scalar, or of a vector of `lanes` scalars.
struct DataType {
  TypeCode code = TypeCode::Index;
  uint8_t bits = 64;
  uint16_t lanes = 1;

  constexpr bool is_bool() const { return code == TypeCode::Bool; }
  constexpr bool is_index() const { return code == TypeCode::Index; }
  constexpr bool is_float() const { return code == TypeCode::Float || code == TypeCode::BFloat; }
  constexpr bool is_short_float() const { return is_float() && bits == 16; }
  constexpr bool is_handle() const { return code == TypeCode::Handle; }
  constexpr bool is_integer() const { return !is_float() && !is_bool() && !is_handle(); }
  constexpr bool is_unsigned() const { return code == TypeCode::UInt || is_bool(); }
  constexpr bool is_vector() const { return lanes > 1; }
  constexpr int64_t bytes() const { return int64_t{bits} / 8 * lanes; }
  constexpr DataType with_lanes(int64_t count) const { return {code, bits, static_cast<uint16_t>(count)}; }
  constexpr DataType element() const { return with_lanes(1); }

  constexpr bool operator==(const DataType&) const = default;
};

/// The most lanes that a vector may have.
inline constexpr int64_t kMaxLanes = 4096;

inline constexpr DataType kBool{TypeCode::Bool, 8};
inline constexpr DataType kIndex{TypeCode::Index, 64};
inline constexpr DataType kHandle{TypeCode::Handle, 64};
inline constexpr DataType kInt8{TypeCode::Int, 8};
inline constexpr DataType kInt16{TypeCode::Int, 16};
inline constexpr DataType kInt32{TypeCode::Int, 32};
inline constexpr DataType kInt64{TypeCode::Int, 64};
inline constexpr DataType kUInt8{TypeCode::UInt, 8};
inline constexpr DataType kUInt16{TypeCode::UInt, 16};
inline constexpr DataType kUInt32{TypeCode::UInt, 32};
inline constexpr DataType kUInt64{TypeCode::UInt, 64};
inline constexpr DataType kBFloat16{TypeCode::BFloat, 16};
inline constexpr DataType kFloat16{TypeCode::Float, 16};
inline constexpr DataType kFloat32{TypeCode::Float, 32};
inline constexpr DataType kFloat64{TypeCode::Float, 64};

/// "float32", "bool", "int8x16", "index".
std::string to_string(DataType type);

/// The inverse of `to_string`. Refuses any other text.
DataType parse_dtype(std::string_view text);

}  // namespace tw
