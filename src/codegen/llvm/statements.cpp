#include "codegen/llvm/statements.h"

#include <llvm-c/DebugInfo.h>

#include "codegen/footprint.h"
#include "codegen/llvm/convert.h"
#include "codegen/llvm/expressions.h"
#include "codegen/llvm/hvx.h"
#include "ir/builders.h"
#include "ir/reflect.h"
#include "ir/visit.h"
#include "lower/dsp/passes.h"
#include "support/integer.h"
#include "tilewright/abi.h"

namespace tw::codegen {
namespace {

constexpr int kInnerLoopAlignment = 64;

/// Something that one function hands to another: a buffer's data, or a piece of a variable.
struct Capture {
  Node node;
  Value value;
};

std::vector<Capture> captures_of(const Stmt& stmt, const ExpressionEmitter& scope, bool needs_sizes) {
  std::vector<Node> nodes = free_nodes(stmt);
  for (const Buffer& buffer : needs_sizes ? free_buffers(stmt) : std::vector<Buffer>()) {
    for (const Var& size : variables_in(element_count(buffer->shape))) {
      if (!contains(nodes, size)) nodes.push_back(size);
    }
  }
  std::vector<Capture> captures;
  for (const Node& node : nodes) {
    if (scope.buffers.contains(node)) captures.push_back({node, scope.buffers.at(node).data});
    if (!scope.variables.contains(node)) continue;
    for (const Value piece : scope.variables.at(node).pieces) captures.push_back({node, piece});
  }
  return captures;
}

void align_loop(Builder& builder, LLVMValueRef back_edge) {
  LLVMContextRef context = builder.context();
  constexpr std::string_view kKey = "llvm.loop.align";
  constexpr std::string_view kKind = "llvm.loop";
  LLVMMetadataRef hint[] = {LLVMMDStringInContext2(context, kKey.data(), kKey.size()),
                            LLVMValueAsMetadata(builder.integer(32, kInnerLoopAlignment).ref())};
  // A loop's node starts with a reference to itself.
  LLVMMetadataRef fields[] = {LLVMTemporaryMDNode(context, nullptr, 0),
                              LLVMMDNodeInContext2(context, hint, 2)};
  LLVMMetadataRef loop = LLVMMDNodeInContext2(context, fields, 2);
  LLVMMetadataReplaceAllUsesWith(fields[0], loop);
  LLVMSetMetadata(back_edge, LLVMGetMDKindIDInContext(context, kKind.data(), kKind.size()),
                  LLVMMetadataAsValue(context, loop));
}

class StatementEmitter {
 public:
  /// Makes a function of `captures` whose body `emit_body` writes, and ends `caller` with a call of it.
  /// Parameters are the one place where LLVM can be told cheaply that buffers do not overlap.
  static void finish_with_body(Frame& caller, const std::string& name, const std::vector<Capture>& captures,
                               bool in_task, FunctionRef<void(StatementEmitter&)> emit_body) {
    Builder& builder = caller.builder();
    std::vector<Value> args = {caller.env()};
    std::vector<LLVMTypeRef> types = {builder.pointer_type()};
    for (const Capture& capture : captures) {
      args.push_back(capture.value);
      types.push_back(capture.value.type());
    }
    Value function;
    {
      Frame frame(builder, name + ".body", types);
      StatementEmitter emitter(frame, name, in_task);
      const bool are_apart = std::ranges::none_of(captures, is_handle_variable, &Capture::node);
      for (size_t i = 0; i < captures.size(); ++i) emitter.bind_parameter(captures[i].node, i + 1, are_apart);
      emit_body(emitter);
      frame.finish(builder.integer(32, 0));
      function = frame.function();
    }
    caller.finish(builder.call(builder.integer_type(32), function, args));
  }

  void emit(const Stmt& stmt) {
    if (stmt) dispatch(stmt, [&](const auto& node) { emit(node); });
  }

 private:
  StatementEmitter(Frame& frame, std::string name, bool in_task)
      : frame_(frame), builder_(frame.builder()), scope_(frame), name_(std::move(name)), in_task_(in_task) {}

  void bind_parameter(const Node& node, size_t index, bool is_apart) {
    if (node.as<Variable>()) return scope_.variables[node].pieces.push_back(frame_.parameter(index));
    scope_.buffers[node] = {frame_.parameter(index)};
    if (is_apart) LLVMAddAttributeAtIndex(frame_.function().ref(), index + 1, builder_.attribute("noalias"));
  }

  void emit(const Store& s) {
    // Every piece is read before any is written.
    const std::vector<Value> values = scope_.emit_pieces(s.value);
    std::vector<Access> places;
    for (const Piece piece : pieces_of(s.value.dtype(), builder_.target())) {
      places.push_back(scope_.locate(s.buffer, s.indices, s.mask, piece));
    }
    for (size_t i = 0; i < values.size(); ++i) emit_store(places[i], to_memory(s.buffer->dtype, values[i]));
  }

  void emit(const Prefetch& s) {
    if (builder_.target().is_hexagon()) {
      const int64_t bytes =
          (s.extents.empty() ? 1 : const_int(s.extents[0]).value_or(1)) * s.buffer->dtype.bytes();
      fetch_lines(scope_.locate(s.buffer, s.indices, {}).address, bytes);
      return;
    }
    const Value for_reading = builder_.integer(32, 0);
    const Value into_all_caches = builder_.integer(32, 3);
    const Value as_data = builder_.integer(32, 1);
    builder_.intrinsic(
        "llvm.prefetch", {builder_.pointer_type()},
        {scope_.locate(s.buffer, s.indices, {}).address, for_reading, into_all_caches, as_data});
  }

  void emit(const Assert& s) {
    frame_.check(scope_.emit(s.cond), s.message, [&] {
      std::vector<Value> values;
      values.reserve(s.values.size());
      for (const Expr& value : s.values) values.push_back(scope_.emit(value));
      return values;
    });
  }

  void emit(const Evaluate& s) {
    if (const auto* call = s.value.as<Extern>()) {
      scope_.emit_extern(*call, false);
    } else {
      scope_.emit_pieces(s.value);
    }
  }

  void emit(const While& s) {
    LLVMBasicBlockRef test = builder_.new_block("while");
    LLVMBasicBlockRef body = builder_.new_block("loop");
    LLVMBasicBlockRef after = builder_.new_block("done");
    builder_.jump(test);
    builder_.enter(test);
    ++scope_.loop_depth;
    builder_.branch(scope_.emit(s.cond), body, after);
    builder_.enter(body);
    emit(s.body);
    --scope_.loop_depth;
    builder_.jump(test);
    builder_.enter(after);
  }

  void emit(const Seq& s) {
    for (const Stmt& member : s.stmts) emit(member);
  }

  void emit(const If& s) {
    const Value cond = scope_.emit(s.cond);
    LLVMBasicBlockRef yes = builder_.new_block("then");
    LLVMBasicBlockRef no = builder_.new_block("else");
    LLVMBasicBlockRef join = builder_.new_block("join");
    builder_.branch(cond, yes, no);
    for (LLVMBasicBlockRef side : {yes, no}) {
      builder_.enter(side);
      emit(side == yes ? s.then_body : s.else_body);
      builder_.jump(join);
    }
    builder_.enter(join);
  }

  void emit(const For& s) {
    const Value extent = scope_.emit(s.extent);
    if (s.mode == LoopMode::Parallel && !in_task_) return emit_parallel(s, extent);
    emit_with_promotion(s, extent);
  }

  /// A local buffer with a variable index anywhere must live in memory. A loop that uses it only at constant
  /// places, as a reduction uses its accumulators, works on a copy of those, which can live in registers.
  void emit_with_promotion(const For& s, Value extent) {
    for (size_t i = 0; i < in_memory_.size(); ++i) {
      const Buffer buffer = in_memory_[i];
      const BufferBinding home = scope_.buffers.at(buffer);
      const auto runs = fixed_footprint(s, buffer);
      if (!runs || !fits_registers(*runs, buffer->dtype, home.stack_bytes)) continue;
      return frame_.with_stack(home.stack_bytes, [&](Value copy) {
        in_memory_.erase(in_memory_.begin() + static_cast<ptrdiff_t>(i));
        copy_runs(*runs, buffer->dtype, home.data, copy);
        scope_.buffers[buffer].data = copy;
        emit_with_promotion(s, extent);
        scope_.buffers[buffer] = home;
        if (contains(buffers_written(s), buffer)) copy_runs(*runs, buffer->dtype, copy, home.data);
        in_memory_.insert(in_memory_.begin() + static_cast<ptrdiff_t>(i), buffer);
      });
    }
    emit_loop(s, extent.like(0), extent);
  }

  bool fits_registers(const Runs& runs, DataType type, int64_t buffer_bytes) const {
    int64_t registers = 0;
    for (const auto& [first, count] : runs) {
      if (first < 0 || first > buffer_bytes / type.bytes() - count) return false;
      registers += ceil_div(count, builder_.target().lanes(type));
    }
    return registers > 0 && registers <= builder_.target().vector_registers;
  }

  void copy_runs(const Runs& runs, DataType type, Value from, Value to) {
    LLVMTypeRef element = memory_type(builder_, type);
    for (const auto& [first, count] : runs) {
      const bool is_whole_line =
          builder_.target().is_hexagon() && first * type.bytes() % TW_ALIGNMENT == 0 && type.bits == 32;
      const int alignment = is_whole_line ? TW_ALIGNMENT : static_cast<int>(type.bytes());
      for (const Piece piece : pieces_of(type.with_lanes(count), builder_.target())) {
        const Value at = builder_.integer(64, first + piece.first);
        const Value value =
            builder_.load(vector_of(element, piece.lanes), builder_.offset(element, from, at), alignment);
        builder_.store(value, builder_.offset(element, to, at), alignment);
      }
    }
  }

  /// The test comes at the bottom, which is the form that LLVM's loop passes want.
  void emit_loop(const For& s, Value begin, Value end) {
    const Analyzer outside = scope_.facts;
    if (builder_.target().is_hexagon()) scope_.facts.bind(s.var, s.extent);
    if (scope_.fits_32_bits(s.extent)) {
      begin = begin.resized(32);
      end = end.resized(32);
    }
    LLVMBasicBlockRef before = builder_.block();
    LLVMBasicBlockRef body = builder_.new_block("loop");
    LLVMBasicBlockRef after = builder_.new_block("done");
    builder_.branch(begin < end, body, after);
    builder_.enter(body);
    const Value counter = builder_.wrap(LLVMBuildPhi(builder_.ref(), end.type(), ""));
    add_incoming(counter, begin, before);

    const int64_t number = ++loops_;
    scope_.variables[s.var] = {{counter.resized(64, false)}, ++scope_.loop_depth};
    emit(s.body);
    --scope_.loop_depth;
    scope_.variables.erase(s.var);

    scope_.facts = outside;

    const Value next = counter + 1;
    LLVMSetNSW(next.ref(), true);
    LLVMSetNUW(next.ref(), true);
    add_incoming(counter, next, builder_.block());
    LLVMValueRef back_edge = builder_.branch(next != end, body, after);
    if (loops_ == number && !builder_.target().is_hexagon()) align_loop(builder_, back_edge);
    builder_.enter(after);
  }

  void emit_parallel(const For& s, Value extent) {
    std::vector<Capture> captures =
        captures_of(For{s.var, 0, s.mode, s.body}, scope_, builder_.target().is_hexagon());
    std::vector<Value> fields(captures.size());
    std::ranges::transform(captures, fields.begin(), &Capture::value);
    const auto [record, closure] = frame_.record_of(fields);

    Value function;
    {
      const std::string name = fmt::format("{}.task{}", name_, ++loops_);
      Frame task(builder_, name,
                 {builder_.pointer_type(), builder_.pointer_type(), extent.type(), extent.type()});
      for (size_t i = 0; i < captures.size(); ++i) {
        captures[i].value = builder_.load(fields[i].type(), builder_.field(record, task.parameter(1), i), 1);
      }
      const Var begin("begin");
      const Var end("end");
      captures.push_back({begin, task.parameter(2)});
      captures.push_back({end, task.parameter(3)});
      finish_with_body(task, name, captures, true, [&](StatementEmitter& inner) {
        inner.scope_.facts = scope_.facts;
        // Knowing that the counter is not negative makes dividing it cheaper.
        const Value first = inner.scope_.emit(begin) & INT64_MAX;
        inner.emit_loop(s, first, inner.scope_.emit(end));
      });
      function = task.function();
    }
    frame_.parallel_for(function, closure, extent);
  }

  void emit(const Let& s) {
    scope_.variables[s.var] = {scope_.emit_pieces(s.value), scope_.depth_of(s.value)};
    const Analyzer outside = scope_.facts;
    if (builder_.target().is_hexagon() && s.var.dtype() == kIndex) scope_.facts.assume(s.var == s.value);
    emit(s.body);
    scope_.facts = outside;
    scope_.variables.erase(s.var);
  }

  void emit(const Allocate& s, size_t done = 0) {
    if (done == s.buffers.size()) return emit(s.body);
    const Buffer& buffer = s.buffers[done];
    const auto emit_rest = [&](const BufferBinding& binding) {
      scope_.buffers[buffer] = binding;
      emit(s, done + 1);
      scope_.buffers.erase(buffer);
    };
    const Expr bytes = max(element_count(buffer->shape), 1) * buffer->dtype.bytes();
    const int64_t known = const_int(bytes).value_or(INT64_MAX);
    if (builder_.target().is_hexagon() && is_in_vtcm(buffer)) {
      frame_.with_vtcm(scope_.emit(bytes), buffer->name,
                       [&](Value data) { emit_rest({data, scope_.loop_depth}); });
    } else if (fits_stack(known, frame_.stack_bytes())) {
      const int64_t padded = round_up(known, TW_ALIGNMENT);
      const bool is_in_memory = !fixed_footprint(s.body, buffer) && !takes_address(s.body, buffer);
      if (is_in_memory) in_memory_.push_back(buffer);
      frame_.with_stack(padded, [&](Value data) { emit_rest({data, 0, padded}); });
      if (is_in_memory) in_memory_.pop_back();
    } else {
      frame_.with_scratch(scope_.emit(bytes), [&](Value data) { emit_rest({data, scope_.loop_depth}); });
    }
  }

  // `require_lowered` has refused these.
  static void emit(const Block&) { TW_UNREACHABLE(); }
  static void emit(const Tensorized&) { TW_UNREACHABLE(); }
  static void emit(const Barrier&) { TW_UNREACHABLE(); }

  Frame& frame_;
  Builder& builder_;
  ExpressionEmitter scope_;
  std::string name_;
  bool in_task_;  ///< A parallel loop inside another runs serially.
  int64_t loops_ = 0;
  std::vector<Buffer> in_memory_;  ///< The buffers on the stack that LLVM cannot move to registers.
};

}  // namespace

void emit_function(Builder& builder, const PrimFunc& lowered) {
  LLVMTypeRef pointer = builder.pointer_type();
  Frame entry(builder, lowered.name, {pointer, pointer, builder.integer_type(32), pointer}, true);
  std::vector<Capture> captures;
  const auto next_argument = [&](DataType type) {
    return entry.packed_argument(entry.parameter(1), captures.size(), type);
  };
  for (const Buffer& buffer : lowered.buffers) captures.push_back({buffer, next_argument(kHandle)});
  for (const Var& scalar : lowered.scalars) captures.push_back({scalar, next_argument(scalar.dtype())});
  StatementEmitter::finish_with_body(entry, lowered.name, captures, false,
                                     [&](StatementEmitter& body) { body.emit(lowered.body); });
}

}  // namespace tw::codegen
