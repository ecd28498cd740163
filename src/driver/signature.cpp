#include "driver/signature.h"

#include <algorithm>
#include <bit>

#include "arith/analyzer.h"
#include "ir/abi.h"
#include "ir/builders.h"
#include "ir/printer.h"
#include "ir/view.h"
#include "ir/visit.h"
#include "support/error.h"

namespace tw {
namespace {

using format::Op;
using format::Parameter;
using format::Term;

/// A scalar argument of any integer type may stand in a shape.
Expr without_casts(const Expr& expr) {
  const auto* cast = expr.as<Cast>();
  return cast && cast->dtype.is_index() && cast->value.dtype().is_integer() ? cast->value : expr;
}

class SignatureWriter {
 public:
  explicit SignatureWriter(const PrimFunc& func) : func_(func), written_(buffers_written(func.body)) {}

  PublicFunction write() {
    result_.name = func_.name;
    for (const Node& parameter : func_.parameters()) {
      if (const Var var = Var::from(parameter)) {
        add_scalar(var);
      } else {
        add_tensor(Buffer::from(parameter));
      }
    }
    // Shapes come first: the stride of an axis with one element may be anything.
    while (solve_any(false) || solve_any(true)) continue;
    for (const Var& scalar : func_.scalars) {
      require(values_.contains(scalar),
              "{:?} cannot tell {} from the shapes of its arguments; make it an argument too", func_.name,
              scalar.name());
      result_.scalars.push_back({compile(scalar)});
    }
    for (const Size& size : pending_) {
      if (!size.is_settled) result_.relations.push_back({compile(size.expr), size.parameter, size.position});
    }
    return std::move(result_);
  }

 private:
  /// A size that must equal an expression.
  struct Size {
    Expr expr;
    Var given;  ///< Stands for the value in a call.
    uint32_t parameter;
    uint32_t position;
    bool is_layout;  ///< A stride or an offset.
    bool is_settled = false;
  };

  uint32_t next() const { return result_.sizes.size(); }

  Var add_record(const Expr& expr, int64_t size = format::kSymbolic) {
    Var given("size");
    slots_[given] = next();
    result_.sizes.push_back({{size, expr.as<Variable>() ? Var::from(expr).name() : to_string(expr)}, next()});
    return given;
  }

  void add_relation(const Expr& expr, const Var& given, bool is_layout) {
    const uint32_t position = next() - 1 - result_.parameters.back().record.tensor.first_dim;
    pending_.push_back(
        {expr, given, static_cast<uint32_t>(result_.parameters.size() - 1), position, is_layout});
  }

  /// A dimension or a scalar that is just a variable.
  Var add_use(const Var& var) {
    const Var given = add_record(var);
    result_.sizes.back().first_use = slots_.at(values_.try_emplace(var, given).first->second);
    return given;
  }

  void add_scalar(const Var& var) {
    result_.parameters.push_back(
        {var.name(), {{0, to_abi(var.dtype()), next(), 0}, Parameter::IsScalar, 1, 1}});
    const Var given = add_use(var);
    if (var.as<Variable>()->is_size) add_relation(max(given, 0), given, false);
  }

  /// Whether nothing but the indexing of one axis can tell the value of `stride`.
  bool is_unseen(const Var& stride) const {
    int64_t count = contains(free_variables(func_.body), stride) || contains(func_.parameters(), stride);
    const auto mentions = [&](const Expr& size) { return size && uses(size, stride); };
    for (const Buffer& buffer : func_.buffers) {
      count += std::ranges::count_if(buffer->shape, mentions) +
               std::ranges::count_if(buffer->strides, mentions) + mentions(buffer->elem_offset);
    }
    return count == 1 && !has_effects(func_.body);
  }

  /// A free stride is 0 along an axis of one element, which is how "auto_broadcast" buffers broadcast.
  void add_stride(const Expr& stride, const Expr& extent) {
    const Var given = add_record(stride);
    if (const Var var = Var::from(stride); var && is_unseen(var)) {
      values_[var] = given * min(extent - 1, 1);
    } else {
      add_relation(stride, given, true);
    }
  }

  void add_tensor(const Buffer& parameter) {
    const Buffer buffer = as_declared(parameter);
    const auto rank = static_cast<uint32_t>(buffer->shape.size());
    const auto alignment = static_cast<uint64_t>(std::max<int64_t>(buffer->alignment, 1));
    require(rank <= format::kMaxRank, "{} has {} axes, and an argument may have at most {}", buffer->name,
            rank, format::kMaxRank);
    require(std::has_single_bit(alignment) && alignment <= format::kLargePage,
            "the alignment of {} must be a power of two up to {}, got {}", buffer->name, format::kLargePage,
            alignment);
    const bool has_offset = buffer->elem_offset && !is_const(buffer->elem_offset, 0);
    const uint32_t flags = (contains(written_, parameter) ? uint32_t{Parameter::IsWritten} : 0) |
                           (buffer->strides.empty() ? 0 : uint32_t{Parameter::HasStrides}) |
                           (has_offset ? uint32_t{Parameter::HasOffset} : 0);
    result_.parameters.push_back({buffer->name,
                                  {{0, to_abi(buffer->dtype), next(), rank},
                                   flags,
                                   static_cast<uint32_t>(alignment),
                                   std::max<int64_t>(buffer->offset_factor, 1)}});
    for (const Expr& dim : buffer->shape) {
      if (const auto size = const_int(dim)) {
        add_record(dim, *size);
      } else if (const Var var = Var::from(without_casts(dim))) {
        add_use(var);
      } else {
        add_relation(dim, add_record(dim), false);
      }
    }
    for (size_t axis = 0; axis < buffer->strides.size(); ++axis)
      add_stride(buffer->strides[axis], buffer->shape[axis]);
    if (has_offset) add_relation(buffer->elem_offset, add_record(buffer->elem_offset), true);
  }

  /// Finds a size that is a constant multiple of one unknown variable, plus what is known. The relation is
  /// still checked afterwards, which catches a size that leaves a remainder.
  bool solve_any(bool among_layouts) {
    for (Size& size : pending_) {
      std::vector<Var> unknown = variables_in(size.expr);
      std::erase_if(unknown, [&](const Var& var) { return values_.contains(var) || slots_.contains(var); });
      if (size.is_layout != among_layouts || unknown.size() != 1) continue;
      const Var var = unknown[0];
      Expr value = size.given;
      if (!without_casts(size.expr).same_as(var)) {
        if (!var.dtype().is_index()) continue;
        const auto factor = const_int(simplify(substitute(size.expr, {{var, var + 1}}) - size.expr));
        if (!factor || *factor == 0) continue;
        value = (value - substitute(size.expr, {{var, 0}})) / *factor;
      }
      if (var.as<Variable>()->is_size) value = max(value, 0);
      size.is_settled = value.same_as(size.given);
      values_[var] = value;
      return true;
    }
    return false;
  }

  format::Span compile(const Expr& expr) {
    const auto first = static_cast<uint32_t>(result_.terms.size());
    push(expr, 1);
    return {first, static_cast<uint32_t>(result_.terms.size()) - first};
  }

  void push(const Expr& whole, uint32_t depth) {
    const Expr expr = without_casts(whole);
    if (values_.contains(expr)) return push(values_.at(expr), depth);
    if (slots_.contains(expr)) return result_.terms.push_back({Term::Size, {}, slots_.at(expr)});
    if (const auto value = const_int(expr)) return result_.terms.push_back({Term::Constant, {}, *value});

    const auto* node = expr.as<Binary>();
    if (!node || node->op > BinaryOp::Max || depth == format::kMaxFormulaDepth) {
      fail(ErrorKind::Unsupported,
           "{:?} has an argument with the size {}; a size is made of +, -, *, //, %, min and max, "
           "nested up to {} deep",
           func_.name, expr, format::kMaxFormulaDepth);
    }
    // In the order of `BinaryOp`. Sizes are not negative, so the two ways to divide agree.
    constexpr Op kOps[] = {Op::Add,      Op::Sub,      Op::Mul, Op::FloorDiv, Op::FloorMod,
                           Op::FloorDiv, Op::FloorMod, Op::Min, Op::Max};
    push(node->a, depth);
    push(node->b, depth + 1);
    result_.terms.push_back({Term::Operator, kOps[static_cast<size_t>(node->op)]});
  }

  const PrimFunc& func_;
  std::vector<Buffer> written_;
  PublicFunction result_;
  std::vector<Size> pending_;
  NodeMap<Expr, uint32_t> slots_;  ///< Of each `Size::given`.
  NodeMap<Expr, Expr> values_;     ///< Of the function's variables.
};

}  // namespace

PublicFunction signature_of(const PrimFunc& func) { return SignatureWriter(func).write(); }

}  // namespace tw
