#include "codegen/llvm/expressions.h"

#include <bit>
#include <map>
#include <numeric>
#include <optional>

#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/byte_dot.h"
#include "codegen/llvm/convert.h"
#include "ir/builders.h"
#include "ir/byte_dot.h"
#include "ir/reflect.h"
#include "ir/short_dot.h"
#include "ir/visit.h"

namespace tw::codegen {
namespace {

/// An index whose lane i is base + i * stride.
struct Progression {
  Expr base;
  Expr stride;

  Expr at(int lane) const { return base + stride * lane; }
};

std::optional<Progression> as_progression(const Expr& index) {
  if (!index.dtype().is_vector()) {
    const auto* ramp = index.as<Ramp>();
    return Progression{ramp ? ramp->base : index, 0};
  }
  if (const auto* ramp = index.as<Ramp>()) return Progression{ramp->base, ramp->stride};
  if (const auto* splat = index.as<Broadcast>()) return Progression{splat->value, 0};
  const auto* op = index.as<Binary>();
  if (!op || op->op > BinaryOp::Mul) return std::nullopt;
  const auto a = as_progression(op->a);
  const auto b = a ? as_progression(op->b) : std::nullopt;
  if (!b) return std::nullopt;
  if (op->op != BinaryOp::Mul)
    return Progression{binary(op->op, a->base, b->base), binary(op->op, a->stride, b->stride)};
  if (!is_const(a->stride, 0) && !is_const(b->stride, 0)) return std::nullopt;
  return Progression{a->base * b->base, a->stride * b->base + b->stride * a->base};
}

/// Calls `add(term, factor)` for each term of a sum of multiples. A constant comes as a null term. Factors
/// wrap, as the addresses that they go into do.
void for_each_term(const Expr& sum, uint64_t factor, FunctionRef<void(const Expr&, uint64_t)> add) {
  if (const auto constant = const_int(sum)) return add({}, factor * *constant);
  const auto* op = sum.as<Binary>();
  if (op && (op->op == BinaryOp::Add || op->op == BinaryOp::Sub)) {
    for_each_term(op->a, factor, add);
    return for_each_term(op->b, op->op == BinaryOp::Add ? factor : -factor, add);
  }
  if (op && op->op == BinaryOp::Mul) {
    if (const auto scale = const_int(op->b)) return for_each_term(op->a, factor * *scale, add);
    if (const auto scale = const_int(op->a)) return for_each_term(op->b, factor * *scale, add);
  }
  add(sum, factor);
}

/// LLVM turns a selection by a constant into a shuffle, where AVX-512 could have masked the instruction
/// before it for nothing. So a constant with both true and false lanes goes through an empty piece of
/// assembly.
Value as_mask_register(Value cond) {
  Builder& builder = cond.builder();
  const int lanes = cond.lanes();
  if (!builder.target().has("avx512f") || (lanes != 8 && lanes != 16) || !LLVMIsConstant(cond.ref()))
    return cond;
  int64_t bits = 0;
  for (int i = 0; i < lanes; ++i) bits |= int64_t{!LLVMIsNull(cond.lane(i).ref())} << i;
  if (bits == 0 || bits == (1 << lanes) - 1) return cond;

  const Value known = builder.integer(32, bits);
  constexpr std::string_view kInPlace = "=r,0";
  LLVMValueRef nothing = LLVMGetInlineAsm(function_type(known.type(), {known}), "", 0, kInPlace.data(),
                                          kInPlace.size(), false, false, LLVMInlineAsmDialectATT, false);
  const Value hidden = builder.call(known.type(), builder.wrap(nothing), {known});
  for (const char* purity : {"memory", "nounwind", "willreturn"}) {  // `memory` of 0 is `memory(none)`.
    LLVMAddCallSiteAttribute(hidden.ref(), LLVMAttributeFunctionIndex, builder.attribute(purity));
  }
  return builder.wrap(LLVMBuildBitCast(builder.ref(), hidden.resized(lanes).ref(), cond.type(), ""));
}

/// Folds constants at once, so that a constant mask is known as one.
Value saturating_difference(Value a, Value b) {
  int64_t difference = 0;
  const bool is_known = LLVMIsAConstantInt(a.ref()) && LLVMIsAConstantInt(b.ref()) &&
                        !__builtin_sub_overflow(LLVMConstIntGetSExtValue(a.ref()),
                                                LLVMConstIntGetSExtValue(b.ref()), &difference);
  return is_known ? a.like(difference) : elementwise("llvm.ssub.sat", {a, b});
}

bool is_widened_half(const Expr& expr) {
  const auto* cast = unbroadcast(expr).as<Cast>();
  return cast && cast->value.dtype().element() == kFloat16;
}

}  // namespace

std::vector<Piece> pieces_of(DataType type, const Target& target) {
  // The split depends on the count alone, so that operands of different types line up.
  const int lanes = type.lanes;
  const bool is_whole =
      std::has_single_bit(type.lanes) && lanes <= std::max<int64_t>(target.lanes(kInt8), 64);
  int width = is_whole ? lanes : static_cast<int>(target.lanes(kFloat32));
  if (target.is_hexagon() && !is_whole)
    width = std::max(width, std::gcd(lanes, static_cast<int>(target.lanes(kInt8))));
  std::vector<Piece> pieces;
  for (int first = 0; first < lanes; first += width)
    pieces.push_back({first / width, first, std::min(width, lanes - first)});
  return pieces;
}

Value ExpressionEmitter::emit(const Expr& expr, Piece piece) {
  if (!expr.dtype().is_vector()) piece = {};
  if (const Value own = builder_.target().is_hexagon() ? emit_for_hexagon(expr, piece) : Value()) return own;
  return dispatch(expr, [&]<class T>(const T& node) {
    if constexpr (std::is_same_v<T, Variable>) {
      return variables.at(expr).pieces[piece.index];
    } else {
      return emit(node, piece);
    }
  });
}

std::vector<Value> ExpressionEmitter::emit_pieces(const Expr& expr) {
  std::vector<Value> values;
  for (const Piece piece : pieces_of(expr.dtype(), builder_.target())) values.push_back(emit(expr, piece));
  return values;
}

int ExpressionEmitter::depth_of(const Expr& expr) const {
  if (expr.as<Variable>()) return variables.at(expr).depth;
  int depth = 0;
  if (const auto* load = expr.as<Load>()) depth = buffers.at(load->buffer).depth;
  if (const auto* address = expr.as<Address>()) depth = buffers.at(address->buffer).depth;
  if (expr.as<Extern>()) depth = loop_depth;
  for_each_child(expr, [&](const Expr& child) { depth = std::max(depth, depth_of(child)); });
  return depth;
}

/// Adds the terms of the index from the outermost loop's to the innermost's, and the constant last. Each
/// partial address can then leave the loops that it does not depend on, and neighbouring accesses share it.
Value ExpressionEmitter::address_of(const BufferBinding& buffer, LLVMTypeRef element, const Expr& index) {
  std::map<int, Value> sums;
  uint64_t constant = 0;
  for_each_term(index, 1, [&](const Expr& term, uint64_t factor) {
    if (!term) {
      constant += factor;
      return;
    }
    const Value whole = builder_.target().pointer_bits == 32 ? emit_low_bits(term) : emit(term);
    const Value value = factor == 1 ? whole : whole * factor;
    Value& sum = sums[std::max(depth_of(term), buffer.depth)];
    sum = sum ? sum + value : value;
  });
  Value address = buffer.data;
  for (const auto& [depth, sum] : sums) address = builder_.offset(element, address, sum);
  return builder_.offset(element, address, builder_.integer(64, static_cast<int64_t>(constant)));
}

Access ExpressionEmitter::locate(const Buffer& buffer, const std::vector<Expr>& indices, const Expr& mask,
                                 Piece piece) {
  const Expr index = indices.empty() ? Expr(0) : indices[0];
  const BufferBinding& binding = buffers.at(buffer);
  Access access{memory_type(builder_, buffer->dtype), static_cast<int>(buffer->dtype.bytes()), piece.lanes};
  if (mask && !is_const(mask, 1)) access.mask = emit(mask, piece);

  const auto lanes = as_progression(index);
  if (!lanes) {
    access.address = builder_.offset(access.element, binding.data, emit(index, piece));
    return access;
  }
  const Expr start = lanes->at(piece.first);
  access.address = address_of(binding, access.element, start);
  access.stride = emit(lanes->stride);
  if (builder_.target().is_hexagon() && piece.lanes > 1) prove_for_hexagon(access, buffer, start);
  if (const auto first = const_int(start); first && (piece.lanes == 1 || is_const(lanes->stride, 1))) {
    access.is_private = *first >= 0 && *first <= binding.stack_bytes / access.element_bytes - piece.lanes;
  }
  return access;
}

Value ExpressionEmitter::emit(const IntImm& e, Piece) {
  return builder_.integer(e.dtype.is_bool() ? 1 : e.dtype.bits, e.value);
}

Value ExpressionEmitter::emit(const FloatImm& e, Piece) {
  return convert(kFloat64, e.dtype, builder_.wrap(LLVMConstReal(builder_.float_type(64), e.value)));
}

Value ExpressionEmitter::emit(const Cast& e, Piece piece) {
  return convert(e.value.dtype(), e.dtype, emit(e.value, piece));
}

Value ExpressionEmitter::emit_fused(const Binary& e, Piece piece) {
  const DataType type = e.a.dtype();
  const Target& target = builder_.target();
  if (e.op > BinaryOp::Sub || !type.is_float() || target.working_bits(type) != type.bits || !target.has_fma)
    return {};
  const bool on_right = as_binary(e.b, BinaryOp::Mul) != nullptr;
  const Binary* product = as_binary(on_right ? e.b : e.a, BinaryOp::Mul);
  if (!product) return {};
  Value addend = emit(on_right ? e.a : e.b, piece);
  Value factor = emit(product->a, piece);
  if (e.op == BinaryOp::Sub) (on_right ? factor : addend) = -(on_right ? factor : addend);
  const Value other = emit(product->b, piece);
  if (type.bits == 16)
    return multiply_add(factor.resized(16), other.resized(16), addend.resized(16)).resized(32);
  if (target.has("fp16fml") && type.bits == 32 && piece.lanes == 4 && is_widened_half(product->a) &&
      is_widened_half(product->b)) {
    // `fmlal` widens its factors itself. It reads the low half of each register.
    const auto low_half = [](Value wide) {
      const Value narrow = wide.resized(16);
      return permute(narrow, narrow.builder().wrap(LLVMGetPoison(narrow.type())), {0, 1, 2, 3, 4, 5, 6, 7});
    };
    const Value a = low_half(factor);
    return builder_.intrinsic("llvm.aarch64.neon.fmlal", {addend.type(), a.type()},
                              {addend, a, low_half(other)});
  }
  return multiply_add(factor, other, addend);
}

/// Compares two progressions in 32-bit lanes: a + i * s < b + i * t is i * (s - t) < b - a, and the right
/// side can be clamped to just past what the left side reaches.
Value ExpressionEmitter::emit_lane_test(const Binary& e, Piece piece) {
  if (!is_comparison(e.op) || !e.a.dtype().is_index() || piece.lanes == 1) return {};
  const auto a = as_progression(e.a);
  const auto b = as_progression(e.b);
  const auto step = a && b ? const_int(a->stride - b->stride) : std::nullopt;
  constexpr int64_t kMaxStep = (int64_t{1} << 30) / kMaxLanes;
  if (!step || *step < -kMaxStep || *step > kMaxStep) return {};

  const Value left = emit(a->base);
  const Value right = emit(b->base);
  const Value gap = saturating_difference(right, left);
  const Value reach = gap.like(std::abs(*step) * e.a.dtype().lanes + 1);
  const Value limit = at_least(at_most(gap, reach), -reach).resized(32);
  return emit_binary(e.op, kInt32, builder_.steps(32, piece.lanes, piece.first * *step, *step),
                     limit.splat(piece.lanes));
}

Value ExpressionEmitter::emit_dot(const Binary& e, Piece piece) {
  if (e.op != BinaryOp::Add) return {};
  const auto words = [&](const Expr& operand) { return emit(unbroadcast(operand), piece); };
  const Target& target = builder_.target();
  if (const auto shorts = as_short_dot(e.b); shorts && has_byte_dot(target, piece.lanes, false))
    return emit_short_dot(emit(e.a, piece), words(shorts->first), words(shorts->second));
  const auto dot = as_byte_dot(e.b);
  if (!dot || !has_byte_dot(target, piece.lanes, dot->is_signed)) return {};
  if (!has_pair_sums(target, piece.lanes) && dot->saturates) return {};
  if (dot->saturates) return emit_pair_sums(emit(e.a, piece), {{words(dot->a), words(dot->b)}});
  if (!has_pair_sums(target, piece.lanes) || has_vnni(target, piece.lanes) || !is_nibbles(dot->a))
    return emit_byte_dot(emit(e.a, piece), words(dot->a), words(dot->b));

  // So many pairs of products of a nibble and a byte fit in 16 bits.
  constexpr size_t kMostPairs = 32768 / (2 * 15 * 128);
  std::vector<std::pair<Value, Value>> run;
  Expr rest = e;
  for (const auto* sum = &e; sum && sum->op == BinaryOp::Add && run.size() < kMostPairs;
       sum = rest.as<Binary>()) {
    const auto next = as_byte_dot(sum->b);
    if (!next || next->is_signed || !is_nibbles(next->a)) break;
    run.emplace_back(words(next->a), words(next->b));
    rest = Expr(sum->a);
  }
  return emit_pair_sums(emit(rest, piece), run);
}

Value ExpressionEmitter::emit(const Binary& e, Piece piece) {
  if (const Value dot = emit_dot(e, piece)) return dot;
  if (const Value fused = emit_fused(e, piece)) return fused;
  if (const Value test = emit_lane_test(e, piece)) return test;
  const Value a = emit(e.a, piece);
  return emit_binary(e.op, e.a.dtype(), a, emit(e.b, piece));
}

Value ExpressionEmitter::emit(const Call& e, Piece piece) {
  std::vector<Value> args;
  args.reserve(e.args.size());
  for (const Expr& arg : e.args) args.push_back(emit(arg, piece));
  return emit_call(e.op, e.type(), args);
}

Value ExpressionEmitter::emit(const Select& e, Piece piece) {
  const Value cond = emit(e.cond, piece);
  if (!e.lazy) {
    const Value a = emit(e.a, piece);
    const Value b = emit(e.b, piece);
    return select(as_mask_register(cond), a, b);
  }
  LLVMBasicBlockRef sides[] = {builder_.new_block("then"), builder_.new_block("else")};
  LLVMBasicBlockRef join = builder_.new_block("join");
  builder_.branch(cond, sides[0], sides[1]);
  Value values[2];
  for (int i = 0; i < 2; ++i) {
    builder_.enter(sides[i]);
    values[i] = emit(i == 0 ? e.a : e.b, piece);
    sides[i] = builder_.block();
    builder_.jump(join);
  }
  builder_.enter(join);
  const Value result = builder_.wrap(LLVMBuildPhi(builder_.ref(), values[0].type(), ""));
  for (int i = 0; i < 2; ++i) add_incoming(result, values[i], sides[i]);
  return result;
}

Value ExpressionEmitter::emit(const Load& e, Piece piece) {
  return from_memory(e.type(), emit_load(locate(e.buffer, e.indices, e.mask, piece)));
}

Value ExpressionEmitter::emit(const Checked& e, Piece piece) {
  const Value value = emit(e.value, piece);
  const Value extent = emit(e.extent);
  const Value extents = at_least(extent, extent.like(0)).splat(piece.lanes);
  const Value index = select(value < 0, value + extents, value);
  const Value is_inside = below(index, extents);
  frame_.check(emit_reduce_lanes(BinaryOp::And, kBool, is_inside), e.message, [&] {
    Value culprit = value.lane(piece.lanes - 1);
    for (int i = piece.lanes - 2; i >= 0; --i) culprit = select(is_inside.lane(i), culprit, value.lane(i));
    return std::vector{culprit, extent};
  });
  return index;
}

Value ExpressionEmitter::emit(const Ramp& e, Piece piece) {
  const Value base = emit(e.base).splat(piece.lanes);
  const Value stride = emit(e.stride).splat(piece.lanes);
  return base + stride * builder_.steps(64, piece.lanes, piece.first, 1);
}

Value ExpressionEmitter::emit(const Broadcast& e, Piece piece) { return emit(e.value).splat(piece.lanes); }

Value ExpressionEmitter::emit(const ReduceLanes& e, Piece) {
  const DataType type = e.value.dtype();
  const std::vector<Value> pieces = emit_pieces(e.value);
  const bool has_tail = pieces.back().lanes() != pieces.front().lanes();
  Value total = pieces.front();
  for (size_t i = 1; i + has_tail < pieces.size(); ++i) total = emit_binary(e.op, type, total, pieces[i]);
  total = emit_reduce_lanes(e.op, type, total);
  return has_tail ? emit_binary(e.op, type, total, emit_reduce_lanes(e.op, type, pieces.back())) : total;
}

Value ExpressionEmitter::emit(const Shuffle& e, Piece piece) {
  std::vector<Value> vectors;
  vectors.reserve(e.vectors.size());
  for (const Expr& vector : e.vectors) vectors.push_back(emit_whole(vector));
  const Value all = concatenate(vectors);
  const auto first = e.picks.begin() + piece.first;
  if (piece.lanes == 1 || all.lanes() == 1) return all.lane(static_cast<int>(*first)).splat(piece.lanes);
  return permute(all, all, {first, first + piece.lanes});
}

Value ExpressionEmitter::emit(const Reinterpret& e, Piece piece) {
  const DataType from = e.value.dtype();
  const bool by_lane = from.lanes == e.dtype.lanes;
  const Value stored = to_memory(from, by_lane ? emit(e.value, piece) : emit_whole(e.value));
  LLVMTypeRef type = vector_of(memory_type(builder_, e.dtype), by_lane ? piece.lanes : e.dtype.lanes);
  const Value bits = builder_.wrap(LLVMBuildBitCast(builder_.ref(), stored.ref(), type, ""));
  return from_memory(e.dtype, by_lane ? bits : bits.slice(piece.first, piece.lanes));
}

Value ExpressionEmitter::emit(const Address& e, Piece) {
  return address_of(buffers.at(e.buffer), memory_type(builder_, e.buffer->dtype), e.offset);
}

}  // namespace tw::codegen
