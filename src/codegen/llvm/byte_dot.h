#pragma once

#include "codegen/llvm/builder.h"

namespace tw::codegen {

/// Whether the target has something better than the plain formula of ir/byte_dot.h for so many lanes.
bool has_byte_dot(const Target& target, int lanes, bool is_signed);

/// `total` plus the dot products. A scalar word serves every lane.
Value emit_byte_dot(Value total, Value a, Value b);

/// The same for ir/short_dot.h, where x86 has the dot product of unsigned bytes.
Value emit_short_dot(Value total, Value a, Value b);

/// Whether x86's instruction that sums pairs of products in 16 bits is there for so many lanes.
bool has_pair_sums(const Target& target, int lanes);
bool has_vnni(const Target& target, int lanes);

/// `total` plus the dot products of each unsigned word with its signed one, by that instruction. The pairs of
/// all the words are summed in 16 bits too.
Value emit_pair_sums(Value total, const std::vector<std::pair<Value, Value>>& words);

}  // namespace tw::codegen
