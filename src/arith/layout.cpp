#include "arith/layout.h"

#include <algorithm>

#include "arith/dependence.h"
#include "arith/region.h"
#include "ir/equality.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "support/error.h"

namespace tw {
namespace {

/// The one write that copies an array of `shape` into the layout.
Access copy_into(const IndexMap& map, const Shape& shape) {
  require(map.inputs.size() == shape.size(), "the index map takes {} indices, but the shape is {}",
          map.inputs.size(), shape);
  Access access{};
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    access.loops.push_back({map.inputs[dim], shape[dim]});
    access.facts.bind(map.inputs[dim], shape[dim]);
  }
  for (const Expr& output : map.outputs) access.indices.push_back(access.facts.simplify(output));
  return access;
}

/// Puts `x` for each output `x % c` if `x // c` is another, or is 0. The simplifier might take the two apart
/// in different ways.
IndexMap with_digits_joined(IndexMap map, const Analyzer& facts) {
  for (size_t n = 0; n < map.outputs.size(); ++n) {
    const Expr output = map.outputs[n];
    const auto* low = output.as<Binary>();
    if (!low || low->op != BinaryOp::Mod || const_int(low->b) <= 0) continue;
    const Expr high = low->a / low->b;
    const auto is_high = [&](const Expr& other) { return equal(other, high); };
    if (std::ranges::none_of(map.outputs, is_high) && !facts.can_prove(high == 0)) continue;
    map.outputs[n] = low->a;
    std::erase_if(map.outputs, is_high);
    return with_digits_joined(std::move(map), facts);
  }
  return map;
}

/// Puts `x` and `y` for each output `x * n + y` in which `y` is below a symbolic `n`. Multiplied out, a sum
/// for `x` would give terms that cannot be bounded.
IndexMap with_symbolic_digits_apart(IndexMap map, const Analyzer& facts) {
  for (size_t n = 0; n < map.outputs.size(); ++n) {
    const Expr output = map.outputs[n];
    const auto* total = output.as<Binary>();
    const auto* high = total && total->op == BinaryOp::Add ? total->a.as<Binary>() : nullptr;
    if (!high || high->op != BinaryOp::Mul || const_int(high->b)) continue;
    const auto is_in_radix = [&](const Var& input) { return uses(high->b, input); };
    if (std::ranges::any_of(map.inputs, is_in_radix) || !facts.can_prove(total->b >= 0 && total->b < high->b))
      continue;
    map.outputs[n] = total->b;
    map.outputs.push_back(high->a);
  }
  return map;
}

}  // namespace

Shape mapped_shape(const IndexMap& map, const Shape& shape) {
  if (map.is_identity()) return shape;
  const Access access = copy_into(map, shape);
  Shape mapped;
  // The outputs as written: `c % 16` asks for room for 16, however few channels there are.
  for (const Expr& output : map.outputs) {
    const Expr last = span_over(output, access.loops, access.facts).last;
    require(static_cast<bool>(last), "cannot bound `{}` in the index map {}", output, to_string(map));
    mapped.push_back(simplify(max(last + 1, 0)));
  }
  return mapped;
}

bool is_injective(const IndexMap& map, const Shape& shape) {
  if (map.is_identity()) return true;
  const auto tells_apart = [&](const Access& each) { return may_differ(each, each, map.inputs).empty(); };
  const Access access = copy_into(map, shape);
  // What it gives is a function of what `map` gives.
  const auto plainer = [&] {
    return with_symbolic_digits_apart(with_digits_joined(map, access.facts), access.facts);
  };
  return (tells_apart(access) || tells_apart(copy_into(plainer(), shape))) &&
         std::ranges::all_of(access.indices,
                             [&](const Expr& index) { return access.facts.can_prove(index >= 0); });
}

}  // namespace tw
