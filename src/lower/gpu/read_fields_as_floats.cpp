#include "lower/gpu/instructions.h"
#include "lower/gpu/passes.h"
#include "lower/rewriting.h"

namespace tw {
namespace {

constexpr int64_t kFractionBits = 23;
constexpr int64_t kBias = 127;

/// Whether it is a whole number that adds to 2^15 or more without rounding.
bool is_small_whole(const Expr& value) {
  if (const auto* real = value.as<FloatImm>())
    return real->value >= 0 && real->value < 256 && real->value == static_cast<int>(real->value);
  return value.as<Cast>() && value.as<Cast>()->value.dtype() == kUInt8;
}

Expr rewrite(const Expr& expr, const Analyzer& facts, const Target& target) {
  const Binary* difference = expr.dtype() == kFloat32 ? as_binary(expr, BinaryOp::Sub) : nullptr;
  const Cast* conversion = difference && is_small_whole(difference->b) ? difference->a.as<Cast>() : nullptr;
  const Binary* field = conversion && conversion->value.dtype() == kInt32
                            ? as_binary(conversion->value, BinaryOp::And)
                            : nullptr;
  const Binary* shift = field ? as_binary(field->a, BinaryOp::Shr) : nullptr;
  const Cast* place = shift ? shift->b.as<Cast>() : nullptr;
  const int64_t mask = place ? const_int(field->b).value_or(-1) : -1;
  if (mask < 0 || mask > 255 || !place->value.dtype().is_index() ||
      !facts.can_prove(place->value >= 0 && place->value < 8))
    return expr;
  const Expr exponent = binary(BinaryOp::Shl, kBias + kFractionBits - shift->b, kFractionBits);
  const Expr in_place = binary(BinaryOp::Shl, field->b, shift->b);
  const Expr bits = target.has("lop3")
                        ? instruction_value(Instruction::AndOr, kInt32, {shift->a, in_place, exponent})
                        : binary(BinaryOp::Or, binary(BinaryOp::And, shift->a, in_place), exponent);
  return Expr(Reinterpret{kFloat32, bits}) - (Expr(Reinterpret{kFloat32, exponent}) + difference->b);
}

}  // namespace

Stmt read_fields_as_floats(const Stmt& root, const Analyzer& facts, const Target& target) {
  return rewrite_operands_with_facts(root, facts, [&](const Expr& operand, const Analyzer& known) {
    return rewrite_exprs(operand, [&](const Expr& e) { return rewrite(e, known, target); });
  });
}

}  // namespace tw
