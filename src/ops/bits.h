// For the operators that work on the bits of floats and the bytes of words.
#pragma once

#include "ops/common.h"

namespace tw {

/// Adding this rounds a small float32 to a whole number, which is then in the lowest bits.
inline constexpr double kRounder = 0x1.8p23;

inline Expr bits_of(const Expr& real) { return Reinterpret{kInt32, real}; }

/// The word of four int32s from 0 to 255, the first lowest.
inline Expr word_of_bytes(FunctionRef<Expr(int64_t)> byte) {
  Expr word;
  for (int64_t n = 0; n < 4; ++n) {
    const Expr placed = binary(BinaryOp::Shl, byte(n), 8 * n);
    word = word ? binary(BinaryOp::Or, word, placed) : placed;
  }
  return word;
}

}  // namespace tw
