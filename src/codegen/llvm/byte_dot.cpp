#include "codegen/llvm/byte_dot.h"

#include "codegen/llvm/intrinsics.h"
#include "support/error.h"

namespace tw::codegen {
namespace {

Value as_integers(Value words, int bits) {
  Builder& builder = words.builder();
  return builder.wrap(LLVMBuildBitCast(builder.ref(), words.ref(),
                                       builder.integer_type(bits, words.lanes() * words.bits() / bits), ""));
}

/// Byte `n` of each of four words, or of the one word that stands for four, as 16-bit numbers.
Value widened_bytes(Value words, int n) {
  const Value bytes = as_integers(words, 8);
  if (words.lanes() == 1) return permute(bytes.resized(16), bytes.resized(16), {n, n, n, n});
  const int first = n / 2 * 2;
  const Value two = permute(
      bytes, bytes, {first, first + 4, first + 8, first + 12, first + 1, first + 5, first + 9, first + 13});
  return two.resized(16).slice(n % 2 * 4, 4);
}

Value arm_byte_dot(Value total, Value a, Value b) {
  Builder& builder = total.builder();
  if (builder.target().has("dotprod")) {
    const auto bytes = [](Value words) {
      return as_integers(words.lanes() == 1 ? words.splat(4) : words, 8);
    };
    return call_intrinsic(builder, "llvm.aarch64.neon.sdot", total.type(), {{total, bytes(b), bytes(a)}},
                          true);
  }
  // Four times `smlal`. A whole tile shares the widened bytes.
  for (int n = 0; n < 4; ++n) {
    total = total + builder.intrinsic("llvm.aarch64.neon.smull", {total.type()},
                                      {widened_bytes(b, n), widened_bytes(a, n)});
  }
  return total;
}

Value dot_of_shorts(Value a, Value b) {
  const char* name = a.lanes() == 32   ? "llvm.x86.avx512.pmaddw.d.512"
                     : a.lanes() == 16 ? "llvm.x86.avx2.pmadd.wd"
                                       : "llvm.x86.sse2.pmadd.wd";
  return a.builder().intrinsic(name, {}, {a, b});
}

Value in_each_lane(Value words, int lanes) { return words.lanes() == 1 ? words.splat(lanes) : words; }

Value x86_byte_dot(Value total, Value unsigned_bytes, Value signed_bytes) {
  Builder& builder = total.builder();
  const int lanes = total.lanes();
  if (has_vnni(builder.target(), lanes)) {
    // Versions of LLVM differ on the type of the operands.
    return call_intrinsic(builder, fmt::format("llvm.x86.avx512.vpdpbusd.{}", lanes * 32), total.type(),
                          {{total, unsigned_bytes, signed_bytes},
                           {total, as_integers(unsigned_bytes, 8), as_integers(signed_bytes, 8)}},
                          true);
  }
  // The even bytes and then the odd ones, as 16-bit numbers. The instruction for bytes would saturate.
  const Value a = as_integers(unsigned_bytes, 16);
  const Value b = as_integers(signed_bytes, 16);
  return total + dot_of_shorts(a & 255, (b << 8) >> 8) + dot_of_shorts(shift_in_zeros(a, 8), b >> 8);
}

}  // namespace

bool has_byte_dot(const Target& target, int lanes, bool is_signed) {
  if (is_signed) return target.is_arm() && lanes == 4;
  return target.is_x86() &&
         (lanes == 4 || (lanes == 8 && target.has("avx2")) || (lanes == 16 && target.has("avx512bw")));
}

Value emit_byte_dot(Value total, Value a, Value b) {
  if (total.builder().target().is_arm()) return arm_byte_dot(total, a, b);
  return x86_byte_dot(total, in_each_lane(a, total.lanes()), in_each_lane(b, total.lanes()));
}

Value emit_short_dot(Value total, Value a, Value b) {
  const auto shorts = [&](Value words) { return as_integers(in_each_lane(words, total.lanes()), 16); };
  return total + dot_of_shorts(shorts(a), shorts(b));
}

bool has_pair_sums(const Target& target, int lanes) {
  return has_byte_dot(target, lanes, false) && target.has("ssse3");
}

bool has_vnni(const Target& target, int lanes) {
  return lanes == 16 ? target.has("avx512vnni")
                     : target.has("avxvnni") || (target.has("avx512vnni") && target.has("avx512vl"));
}

Value emit_pair_sums(Value total, const std::vector<std::pair<Value, Value>>& words) {
  const int lanes = total.lanes();
  const char* name = lanes == 16  ? "llvm.x86.avx512.pmaddubs.w.512"
                     : lanes == 8 ? "llvm.x86.avx2.pmadd.ub.sw"
                                  : "llvm.x86.ssse3.pmadd.ub.sw.128";
  Value sums;
  for (const auto& [a, b] : words) {
    const Value pairs = total.builder().intrinsic(
        name, {}, {as_integers(in_each_lane(a, lanes), 8), as_integers(in_each_lane(b, lanes), 8)});
    sums = sums ? sums + pairs : pairs;
  }
  return total + dot_of_shorts(sums, sums.like(1));
}

}  // namespace tw::codegen
