#pragma once

#include <set>
#include <span>

#include "codegen/source/printer.h"

namespace tw::codegen {

/// A function that generated code may need. In its text, `$T` is the type that it is defined for, `$U` the
/// unsigned one of that size, and `$B` the number of bits. `$name(` calls another helper for the same type.
struct GpuHelper {
  std::string_view name;
  std::string_view parameters;
  std::string body;
};

/// Scalars, in what OpenCL C, CUDA C and GLSL have in common. Integers of under 32 bits are computed with 32,
/// and a bfloat16 as the float that equals it.
///
/// A dialect's prelude defines `uint`, `int64_t` and `uint64_t`; `tw_half`, which is the device's half or
/// else a float, with `tw_round_half`, `tw_to_half` and `tw_from_half`; `tw_bits` and `tw_float`, and the
/// same with 64 after them; `tw_popcount` and `tw_clz`; and `TW_FUNCTION`, which starts a helper.
class GpuScalars : public SourcePrinter {
 protected:
  Text type_name(DataType type) const override;
  Text constant(const Expr& value) override;
  Text apply(BinaryOp op, DataType type, const Text& a, const Text& b) override;
  Text apply(Intrinsic op, DataType type, const std::vector<Text>& args) override;
  Text divide(BinaryOp op, DataType type, const Text& a, const Text& b, int64_t divisor) override;
  Text convert(DataType type, DataType to, const Text& value) override;
  Text reinterpret(const Reinterpret& e) override;
  /// Between a value and its bits, in a `uint` or a `uint64_t` whose other bits are zero.
  Text from_memory(DataType type, const Text& stored) override;
  Text to_memory(DataType type, const Text& value) override;

  /// What comes before the bracket in a conversion to the type of that name.
  virtual Text converter(const Text& type) const { return type; }
  virtual Text double_suffix() const { return ""; }
  /// A function of C's library, such as "exp" or "rint", or "divide", of float32 or float64.
  virtual Text library(std::string_view name, DataType type, const Text& args) = 0;
  /// Those that only this dialect needs.
  virtual std::span<const GpuHelper> own_helpers() const { return {}; }

  /// The type that stands for `type` in the source.
  DataType computed(DataType type) const;
  Text cast(DataType to, const Text& value) const { return converter(type_name(to)) + "(" + value + ")"; }
  /// A call of a helper, which is defined for `type` at its first use.
  Text use(std::string_view name, DataType type, const Text& args);
  void define_once(const Text& symbol, const Text& definition);
  /// The bits of the lanes of `value`, regrouped into pieces of `bits` each.
  std::vector<Text> regroup(const std::vector<Text>& pieces, int from_bits, int bits) const;
  /// Declares an array that holds `lanes`, and returns the text of one lane.
  Text keep_lanes(DataType type, const std::vector<Text>& lanes);
  /// Evaluates `value`, and returns the text of each lane.
  std::vector<Text> lanes_of(DataType type, const Text& value);

  bool has_wide_indices_ = false;
  Text definitions_;  ///< Of the helpers. Each has a guard, so that sources can be joined.

 private:
  /// `value` is of that type, and may be outside the range of `type`.
  Text narrowed(DataType type, const Text& value);
  Text saturated(DataType from, DataType to, const Text& value);

  std::set<Text> defined_;
};

}  // namespace tw::codegen
