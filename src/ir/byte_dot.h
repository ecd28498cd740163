// The dot product of the four bytes of two words, which most machines have an instruction for. It is plain
// arithmetic in the IR, and those that can do better recognise it.
#pragma once

#include <optional>
#include <utility>

#include "ir/expr.h"

namespace tw {

/// Both are int32. The bytes of `a` count as unsigned, and those of `b` as signed, as x86 has them.
Expr byte_dot(const Expr& a, const Expr& b);
/// All the bytes count as signed, as Arm has them.
Expr signed_byte_dot(const Expr& a, const Expr& b);

/// Like `byte_dot`, but the products of the bytes 0 and 1, and of 2 and 3, are each summed in 16 bits, and
/// saturate. That is all that x86 has without VNNI.
Expr saturating_byte_dot(const Expr& a, const Expr& b);

/// The low or the high half of each byte of a word, as a word of bytes.
Expr nibbles_of(const Expr& word, bool are_high);
bool is_nibbles(const Expr& word);

/// In a vector, either word may be a scalar that was broadcast on the way.
struct ByteDot {
  Expr a;
  Expr b;
  bool is_signed = false;  ///< Of the bytes of `a`.
  bool saturates = false;
};

std::optional<ByteDot> as_byte_dot(const Expr& expr);

/// The factors of a 32-bit product of two bytes, as they were before they were widened and broadcast.
std::optional<std::pair<Expr, Expr>> as_byte_product(const Expr& expr);

}  // namespace tw
