// An implementation moves its fragments between the buffers and a thread's own array by plain loads and
// stores. So it is right wherever they lie, and in `kFragments` those moves come to nothing.
#include "autoschedule/gpu/intrinsics.h"

#include "lower/gpu/instructions.h"
#include "runtime/gpu/format.h"

namespace tw {
namespace {

using Indices = std::vector<Expr>;

constexpr int64_t kPiece = 8;      ///< Elements of 16 bits, in one access.
constexpr int64_t kLargest = 256;  ///< Of any side of a tile.
constexpr int64_t kStep = 16;      ///< The depth of one instruction.

std::string short_name(DataType dtype) {
  const char* kind = dtype.code == TypeCode::BFloat ? "bf"
                     : dtype.is_float()             ? "f"
                     : dtype.is_unsigned()          ? "u"
                                                    : "s";
  return fmt::format("{}{}", kind, dtype.bits);
}

Indices swapped_if(bool swaps, const Expr& a, const Expr& b) { return swaps ? Indices{b, a} : Indices{a, b}; }

/// Collects an intrinsic's operands, and then its two sides.
class Draft {
 public:
  struct Operand {
    Buffer described;
    Buffer view;

    Expr offset(Indices indices) const { return Offset{view, std::move(indices)}; }
    Expr address(Indices indices, int64_t count, Permission permission = Permission::Read) const {
      return Address{view, offset(std::move(indices)), count, permission};
    }
  };

  Operand operand(const std::string& name, DataType dtype, const Shape& shape,
                  const Scope& scope = Scope::Global) {
    BufferInfo view{name, dtype, shape, scope};
    while (view.strides.size() < shape.size()) view.strides.push_back(Var("stride"));
    view.elem_offset = Var("start");
    intrinsic_.description.buffers.emplace_back(BufferInfo{name, dtype, shape});
    return {intrinsic_.description.buffers.back(), intrinsic_.views.emplace_back(view)};
  }

  Var axis(const std::string& name, int64_t extent, AxisKind kind = AxisKind::Spatial) {
    return block_.axes.emplace_back(BlockAxis{Var(name), extent, kind}).var;
  }

  TensorIntrinsic finish(std::string name, const Store& meaning, const Stmt& implementation) {
    block_.body = meaning;
    intrinsic_.name = intrinsic_.description.name = std::move(name);
    intrinsic_.description.body = loop_nest(block_);
    (block_.axes.back().kind == AxisKind::Reduce ? intrinsic_.update : intrinsic_.whole) = implementation;
    return intrinsic_;
  }

 private:
  TensorIntrinsic intrinsic_;
  Block block_{"point"};
};
using Operand = Draft::Operand;

/// A thread's part of a matrix that `threads` of them hold.
class Fragment {
 public:
  Fragment(const Operand& matrix, const Var& thread, int64_t threads)
      : own(BufferInfo{"own_" + matrix.view->name,
                       matrix.view->dtype,
                       {element_count(matrix.view->shape) / threads},
                       Scope::Local}),
        matrix_(matrix.view),
        tiles_(matrix_->shape[0] / (8 * threads / kWarpThreads)),
        thread_(thread) {}

  Stmt gather() const { return move(true); }
  Stmt scatter() const { return move(false); }
  Expr address(Permission permission = Permission::ReadWrite) const {
    return Address{own, 0, own->shape[0], permission};
  }

  Buffer own;

 private:
  Stmt move(bool gathers) const {
    const Var across("across");
    const Var down("down");
    const Var pair("pair");
    const Indices place = {(across * tiles_ + down) * 2 + pair};
    const Indices element = {(thread_ / kWarpThreads * tiles_ + down) * 8 + thread_ % kWarpThreads / 4,
                             across * 8 + thread_ % 4 * 2 + pair};
    Stmt nest = gathers ? Store{own, place, matrix_(element)} : Store{matrix_, element, own(place)};
    nest = For{down, tiles_, LoopMode::Unrolled, For{pair, 2, LoopMode::Unrolled, nest}};
    return For{across, matrix_->shape[1] / 8, LoopMode::Unrolled, nest};
  }

  Buffer matrix_;
  Expr tiles_;  ///< Of eight rows, in one warp.
  Var thread_;
};

/// That `count` elements from `first` on are neighbours, and aligned to them all.
Stmt demand_piece(const Operand& operand, Indices first, int64_t count) {
  const Expr start = operand.offset(first);
  first.back() = first.back() + count - 1;
  return Assert{start % count == 0 && operand.offset(first) - start == count - 1,
                fmt::format("the intrinsic moves aligned runs of {} elements", count)};
}

/// Whether the rows and the columns of a matrix in swizzled memory are those of its panels.
Condition is_in_panels(const Operand& matrix) {
  const Expr start = matrix.offset({0, 0});
  return matrix.offset({1, 0}) - start == kPanelBytes / matrix.view->dtype.bytes() &&
         matrix.offset({0, 1}) - start == 1;
}

Store multiply_add(const Operand& c, const Indices& at, const Expr& a, const Expr& b) {
  const DataType sum = c.described->dtype;
  return {c.described, at, c.described(at) + cast(sum, a) * cast(sum, b)};
}

TensorIntrinsic dp4a_intrinsic(DataType left, DataType right) {
  Draft def;
  const Operand a = def.operand("A", left, {4});
  const Operand b = def.operand("B", right, {4});
  const Operand c = def.operand("C", kInt32, {1});
  const Var k = def.axis("k", 4, AxisKind::Reduce);
  const auto word = [](const Operand& bytes) { return Reinterpret{kUInt32, bytes.view({Ramp{0, 1, 4}})}; };
  const Expr sum =
      instruction_value(Instruction::Dot, kInt32,
                        {word(a), word(b), c.view({0}), left == kInt8 ? 1 : 0, right == kInt8 ? 1 : 0});
  return def.finish(fmt::format("dp4a_{}{}s32", short_name(left), short_name(right)),
                    multiply_add(c, {0}, a.described({k}), b.described({k})), Store{c.view, {0}, sum});
}

TensorIntrinsic warp_reduction_intrinsic(BinaryOp op, DataType dtype) {
  Draft def;
  const Operand a = def.operand("A", dtype, {kWarpThreads});
  const Operand c = def.operand("C", dtype, {1});
  const Var k = def.axis("k", kWarpThreads, AxisKind::Reduce);
  const Var lane("lane");
  const Buffer own = BufferInfo{"total", dtype, {1}, Scope::Local};
  std::vector<Stmt> steps = {Store{own, {0}, a.view({lane})}};
  for (int64_t distance = kWarpThreads / 2; distance > 0; distance /= 2) {
    const Expr other = instruction_value(Instruction::Shuffle, dtype, {own({0}), distance});
    steps.emplace_back(Store{own, {0}, binary(op, own({0}), other)});
  }
  steps.emplace_back(If{lane == 0, Store{c.view, {0}, binary(op, c.view({0}), own({0}))}});
  return def.finish(fmt::format("warp_{}_{}",
                                op == BinaryOp::Add   ? "sum"
                                : op == BinaryOp::Max ? "max"
                                                      : "min",
                                short_name(dtype)),
                    {c.described, {0}, binary(op, c.described({0}), a.described({k}))},
                    For{lane, kWarpThreads, LoopMode::ThreadX, Allocate{{own}, seq(steps)}});
}

Stmt await_own_copies() {
  return seq(
      {instruction_call(Instruction::EndCopyGroup, {}), instruction_call(Instruction::AwaitCopies, {0})});
}

TensorIntrinsic cp_async_intrinsic(DataType dtype) {
  const int64_t count = format::kGpuVectorBytes / dtype.bytes();
  Draft def;
  const Operand from = def.operand("A", dtype, {count});
  const Operand to = def.operand("S", dtype, {count}, Scope::Shared);
  const Var i = def.axis("i", count);
  return def.finish(
      "cp_async_" + short_name(dtype), {to.described, {i}, from.described({i})},
      seq({demand_piece(from, {0}, count), demand_piece(to, {0}, count),
           instruction_call(Instruction::StartCopy, {to.address({0}, count, Permission::Write),
                                                     from.address({0}, count), format::kGpuVectorBytes}),
           await_own_copies()}));
}

std::string name_of(const WgmmaShape& shape) {
  return fmt::format("wgmma_m64n{}k{}_{}{}{}", shape.columns, shape.depth, short_name(shape.dtype),
                     shape.is_transposed[0] ? "_transa" : "", shape.is_transposed[1] ? "_transb" : "");
}

std::optional<TensorIntrinsic> find_wgmma(std::string_view name) {
  for (const DataType dtype : {kFloat16, kBFloat16}) {
    for (int64_t columns = 8; columns <= kLargest; columns += 8) {
      for (int64_t depth = kStep; depth <= kLargest; depth += kStep) {
        for (const int transposed : {0, 1, 2, 3}) {
          const WgmmaShape shape{dtype, columns, depth, {transposed % 2 == 1, transposed >= 2}};
          if (name_of(shape) == name) return wgmma_intrinsic(shape);
        }
      }
    }
  }
  return std::nullopt;
}

}  // namespace

TensorIntrinsic wgmma_intrinsic(const WgmmaShape& shape) {
  constexpr int64_t kRows = 64;
  constexpr int64_t kThreads = 4 * kWarpThreads;
  constexpr int64_t kPanel = kPanelBytes / 2;
  const auto [turns_a, turns_b] = shape.is_transposed;
  Draft def;
  const Operand a = def.operand("A", shape.dtype, swapped_if(turns_a, kRows, shape.depth), kSwizzled);
  const Operand b = def.operand("B", shape.dtype, swapped_if(turns_b, shape.columns, shape.depth), kSwizzled);
  const Operand c = def.operand("C", kFloat32, {kRows, shape.columns});
  const Var i = def.axis("i", kRows);
  const Var j = def.axis("j", shape.columns);
  const Var k = def.axis("k", shape.depth, AxisKind::Reduce);

  const Var thread("thread");
  const Var step("step");
  const auto demand = [&](const Operand& operand, bool is_transposed) {
    const Expr start = operand.offset({0, 0});
    return Assert{is_in_panels(operand) && start % (8 * kPanel) < kPanel &&
                      start % (is_transposed ? kPanel : kStep) == 0,
                  "wgmma reads a buffer's last two dimensions, from a multiple of 8 rows, and of 16 columns, "
                  "or 64 if transposed"};
  };
  const Fragment sums(c, thread, kThreads);
  const Stmt multiply = instruction_call(
      Instruction::Wgmma,
      {sums.address(), a.address(swapped_if(turns_a, 0, step * kStep), kRows * kStep),
       b.address(swapped_if(turns_b, 0, step * kStep), shape.columns * kStep), turns_a ? 1 : 0,
       turns_b ? 1 : 0, turns_b ? b.offset({0, kPanel}) - b.offset({0, 0}) : kPiece});
  const Stmt body = seq({sums.gather(), instruction_call(Instruction::WgmmaStart, {sums.address()}),
                         For{step, shape.depth / kStep, LoopMode::Unrolled, multiply},
                         instruction_call(Instruction::WgmmaWait, {sums.address(), 0}), sums.scatter()});
  return def.finish(
      name_of(shape),
      multiply_add(c, {i, j}, a.described(swapped_if(turns_a, i, k)), b.described(swapped_if(turns_b, j, k))),
      For{thread, kThreads, LoopMode::ThreadX,
          seq({demand(a, turns_a), demand(b, turns_b), Allocate{{sums.own}, body}})});
}

TensorIntrinsic mma_intrinsic(DataType dtype) {
  Draft def;
  const Operand a = def.operand("A", dtype, {16, kStep});
  const Operand b = def.operand("B", dtype, {8, kStep});
  const Operand c = def.operand("C", kFloat32, {16, 8});
  const Var i = def.axis("i", 16);
  const Var j = def.axis("j", 8);
  const Var k = def.axis("k", kStep, AxisKind::Reduce);

  const Var lane("lane");
  const Fragment left(a, lane, kWarpThreads);
  const Fragment right(b, lane, kWarpThreads);
  const Fragment sums(c, lane, kWarpThreads);
  const Stmt body = seq({left.gather(), right.gather(), sums.gather(),
                         instruction_call(Instruction::Mma, {sums.address(), left.address(Permission::Read),
                                                             right.address(Permission::Read)}),
                         sums.scatter()});
  return def.finish(
      "mma_m16n8k16_" + short_name(dtype), multiply_add(c, {i, j}, a.described({i, k}), b.described({j, k})),
      For{lane, kWarpThreads, LoopMode::ThreadX, Allocate{{left.own, right.own, sums.own}, body}});
}

TensorIntrinsic ldmatrix_intrinsic(DataType dtype, bool is_transposed) {
  Draft def;
  const Operand from = def.operand("S", dtype, {16, 16}, Scope::Shared);
  const Operand to = def.operand("F", dtype, {16, 16});
  const Var i = def.axis("i", 16);
  const Var j = def.axis("j", 16);

  // Each eight lanes name the rows of one tile.
  const Var lane("lane");
  const Indices row = is_transposed ? Indices{lane / 16 * 8 + lane % 8, lane % 16 / 8 * 8}
                                    : Indices{lane % 16, lane / 16 * 8};
  const Fragment tiles(to, lane, kWarpThreads);
  const Stmt load =
      instruction_call(Instruction::LoadMatrices,
                       {tiles.address(Permission::Write), from.address(row, kPiece), is_transposed ? 1 : 0});
  return def.finish(
      fmt::format("ldmatrix_{}{}", short_name(dtype), is_transposed ? "_trans" : ""),
      {to.described, {i, j}, from.described(swapped_if(is_transposed, i, j))},
      For{lane, kWarpThreads, LoopMode::ThreadX,
          seq({demand_piece(from, row, kPiece), Allocate{{tiles.own}, seq({load, tiles.scatter()})}})});
}

TensorIntrinsic bulk_copy_intrinsic(DataType dtype, int64_t rows) {
  const int64_t width = kPanelBytes / dtype.bytes();
  Draft def;
  const Operand from = def.operand("A", dtype, {rows, width});
  const Operand to = def.operand("S", dtype, {rows, width}, kSwizzled);
  const Var i = def.axis("i", rows);
  const Var j = def.axis("j", width);
  const Expr start = from.offset({0, 0});
  const Expr pitch = from.offset({1, 0}) - start;
  const int64_t piece = format::kGpuVectorBytes / dtype.bytes();
  const Stmt demand =
      Assert{is_in_panels(to) && to.offset({0, 0}) % (8 * width) == 0 && start % piece == 0 &&
                 pitch % piece == 0 && from.offset({0, 1}) - start == 1 && start % pitch + width <= pitch,
             "a bulk copy reads aligned rows, and writes a buffer's last two dimensions, from a multiple of "
             "8 rows of a panel"};
  const Stmt copy = instruction_call(
      Instruction::StartBulkCopy,
      {to.address({0, 0}, rows * width, Permission::Write), from.address({0, 0}, rows * width), pitch});
  return def.finish(fmt::format("bulk_copy_{}x{}_{}", rows, width, short_name(dtype)),
                    {to.described, {i, j}, from.described({i, j})}, seq({demand, copy, await_own_copies()}));
}

std::optional<TensorIntrinsic> find_cuda_intrinsic(std::string_view name) {
  if (name.starts_with("wgmma")) return find_wgmma(name);
  std::vector<TensorIntrinsic> all;
  for (const DataType dtype : {kFloat16, kBFloat16})
    all.insert(all.end(),
               {mma_intrinsic(dtype), ldmatrix_intrinsic(dtype, false), ldmatrix_intrinsic(dtype, true)});
  for (const DataType dtype : {kFloat16, kBFloat16, kFloat32, kInt8, kUInt8, kInt32}) {
    all.push_back(cp_async_intrinsic(dtype));
    for (int64_t rows = 8; rows <= kLargest; rows *= 2) all.push_back(bulk_copy_intrinsic(dtype, rows));
  }
  for (const DataType dtype : {kInt8, kUInt8})
    all.insert(all.end(), {dp4a_intrinsic(dtype, kInt8), dp4a_intrinsic(dtype, kUInt8)});
  for (const BinaryOp op : {BinaryOp::Add, BinaryOp::Max, BinaryOp::Min})
    all.insert(all.end(), {warp_reduction_intrinsic(op, kFloat32), warp_reduction_intrinsic(op, kInt32)});
  const auto found = std::ranges::find(all, name, &TensorIntrinsic::name);
  return found == all.end() ? std::nullopt : std::optional(*found);
}

}  // namespace tw
