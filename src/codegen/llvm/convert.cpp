#include "codegen/llvm/convert.h"

#include <cmath>

namespace tw::codegen {
namespace {

bool converts_half(Value value) {
  const Target& target = value.builder().target();
  return target.is_hexagon() ? value.lanes() > 1 : !target.is_x86() || target.has("f16c");
}

constexpr int64_t kSign = int64_t{1} << 31;
constexpr int64_t kRebias = (127 - 15) << 23;  // From float16's exponent to float32's.
constexpr int kHalfSpareBits = 13;

Value decode_half(Value stored) {
  if (converts_half(stored)) {
    if (stored.builder().target().is_hexagon()) return stored.as_float().resized(32);
    // Without the fence LLVM narrows what follows to float16, for which it may call a library. Where the CPU
    // has that arithmetic, the result is the same and comes sooner.
    const Value value = stored.as_float().resized(32);
    return LLVMIsConstant(value.ref()) || stored.builder().target().has("fullfp16")
               ? value
               : elementwise("llvm.arithmetic.fence", {value});
  }
  const Value bits = stored.resized(32);
  const Value size = bits & 0x7fff;
  const Value normal = (size << kHalfSpareBits) + kRebias;
  const Value subnormal = (size.to_float(LLVMSIToFP, 32) * 0x1p-24).as_integer();
  return (select(size < 0x400, subnormal, select(size >= 0x7c00, normal + kRebias, normal)) | (bits & kSign))
      .as_float();
}

/// Drops the lowest `count` bits, rounding to nearest even.
Value round_off(Value bits, int count) {
  return shift_in_zeros(bits + (shift_in_zeros(bits, count) & 1) + ((1 << (count - 1)) - 1), count);
}

Value encode_half(Value value) {
  if (converts_half(value)) return value.resized(16).as_integer();
  const Value size = magnitude(value);
  const Value normal = round_off(at_most(size, size.like(0x1p16)).as_integer() - kRebias, kHalfSpareBits);
  // Floats near a half are as far apart as float16's subnormals, so the addition does the rounding.
  const Value subnormal = (size + 0.5).as_integer() - size.like(0.5).as_integer();
  const Value bits = select(is_nan(value), 0x7e00, select(size < 0x1p-14, subnormal, normal));
  return (bits | shift_in_zeros(value.as_integer() & kSign, 16)).resized(16);
}

Value encode_bfloat(Value value) {
  return select(is_nan(value), 0x7fc0, round_off(value.as_integer(), 16)).resized(16);
}

/// Narrows float64 to float32, and marks an inexact result in its last bit, so that rounding it again to
/// fewer bits gives what rounding once would.
Value narrow_to_odd(Value wide) {
  const Value nearest = wide.resized(32);
  const Value went_up = magnitude(nearest.resized(64)) > magnitude(wide);
  const Value went_down = magnitude(nearest.resized(64)) < magnitude(wide);
  return ((nearest.as_integer() + went_up.resized(32)) | (went_up | went_down).resized(32, false)).as_float();
}

/// Likewise, leaves a 64-bit integer with no more bits than a float64 holds.
Value shorten_to_odd(Value value, bool is_unsigned) {
  constexpr int64_t kExact = int64_t{1} << 53;
  constexpr int64_t kLow = 0x7ff;
  const Value fits =
      is_unsigned ? below(value, value.like(kExact)) : below(value + kExact, value.like(2 * kExact));
  return select(fits, value, (value | ((value & kLow) + kLow)) & ~kLow);
}

Value integer_to_float(DataType from, int bits, Value value) {
  if (from.bits < 32) return value.resized(32, !from.is_unsigned()).to_float(LLVMSIToFP, bits);
  return value.to_float(from.is_unsigned() ? LLVMUIToFP : LLVMSIToFP, bits);
}

/// LLVM's own saturating conversion is done lane by lane on x86.
Value float_to_integer(DataType to, Value value) {
  if (value.builder().target().is_arm() && value.bits() == 32 && to.bits <= 32) {
    Builder& builder = value.builder();
    return builder.intrinsic(to.is_unsigned() ? "llvm.fptoui.sat" : "llvm.fptosi.sat",
                             {builder.integer_type(to.bits, value.lanes()), value.type()}, {value});
  }
  const double limit = std::ldexp(1.0, to.bits - (to.is_unsigned() ? 0 : 1));
  const Value floored = select(is_nan(value), 0, at_least(value, value.like(to.is_unsigned() ? 0 : -limit)));
  if (to.bits < 32)
    return at_most(floored, value.like(limit - 1)).to_integer(LLVMFPToSI, 32).resized(to.bits);
  const uint64_t highest = ~uint64_t{0} >> (64 - to.bits + (to.is_unsigned() ? 0 : 1));
  return select(value >= limit, highest,
                floored.to_integer(to.is_unsigned() ? LLVMFPToUI : LLVMFPToSI, to.bits));
}

}  // namespace

LLVMTypeRef memory_type(Builder& builder, DataType type) {
  return type.is_float() && type.bits > 16 ? builder.float_type(type.bits) : builder.integer_type(type.bits);
}

Value from_memory(DataType type, Value stored) {
  if (type.is_bool()) return stored != 0;
  if (!type.is_short_float()) return stored;
  return type.code == TypeCode::BFloat ? (stored.resized(32, false) << 16).as_float() : decode_half(stored);
}

Value to_memory(DataType type, Value value) {
  if (type.is_bool()) return value.resized(8, false);
  if (!type.is_short_float()) return value;
  return type.code == TypeCode::BFloat ? shift_in_zeros(value.as_integer(), 16).resized(16)
                                       : encode_half(value);
}

Value rounded_to(DataType type, Value value) {
  if (!type.is_short_float()) return value;
  return from_memory(type, type.code == TypeCode::BFloat ? encode_bfloat(value) : encode_half(value));
}

Value convert(DataType from, DataType to, Value value) {
  if (to.is_bool()) return value != 0;
  if (!to.is_float())
    return from.is_float() ? float_to_integer(to, value) : value.resized(to.bits, !from.is_unsigned());
  if (!to.is_short_float())
    return from.is_float() ? value.resized(to.bits) : integer_to_float(from, to.bits, value);

  if (!from.is_float()) {
    // What float32 cannot hold exactly is infinite in float16 anyway.
    const bool is_wide = from.bits >= 32 && to.code == TypeCode::BFloat;
    if (is_wide && from.bits == 64) value = shorten_to_odd(value, from.is_unsigned());
    value = integer_to_float(from, is_wide ? 64 : 32, value);
  }
  return rounded_to(to, value.bits() == 64 ? narrow_to_odd(value) : value);
}

}  // namespace tw::codegen
