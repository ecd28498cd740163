#include "lower/lower.h"

#include "arith/empty_reductions.h"
#include "ir/verify.h"
#include "ir/visit.h"
#include "lower/dsp/passes.h"
#include "lower/passes.h"
#include "lower/pipeline_loops.h"
#include "lower/rewriting.h"
#include "schedule/schedule.h"
#include "support/error.h"

namespace tw {
namespace {

void require_addressable(const PrimFunc& func, const Target& target) {
  const auto check = [&](const std::vector<Buffer>& buffers) {
    for (const Buffer& buffer : buffers) {
      const auto bytes = const_int(buffer->shape[0] * buffer->dtype.bytes());
      if (!bytes || *bytes >> (target.pointer_bits - 1) == 0) continue;
      fail(ErrorKind::Unsupported, "{} takes {} bytes, which is more than a {}-bit target can address",
           buffer->name, *bytes, target.pointer_bits);
    }
  };
  check(func.buffers);
  for_each_stmt(func.body, [&](const Stmt& stmt) {
    if (const auto* allocation = stmt.as<Allocate>()) check(allocation->buffers);
  });
}

Stmt without_blocks(const PrimFunc& func) {
  return lower_blocks(init_empty_reductions(func.body, facts_of(func)));
}

using Notes = std::vector<std::string>;

// The pass that does `action` to the function `f`, whose statements are `body`.
#define TW_PASS(action)                                                                          \
  [](PrimFunc& f, [[maybe_unused]] const LowerOptions& options, [[maybe_unused]] Notes& notes) { \
    [[maybe_unused]] Stmt& body = f.body;                                                        \
    action;                                                                                      \
  }

void reuse_unless_disabled(PrimFunc& func, const LowerOptions& options, Notes&) {
  // A DMA goes on using its buffers after the last statement that names them.
  if (!find_annotation(func.attributes, "tir.disable_storage_rewrite") && !starts_dma(func.body)) {
    func.body = reuse_storage(func.body, options.find_memory, LocalMemory::Leave);
  }
}

void vectorize_unless_disabled(PrimFunc& func, const LowerOptions& options, Notes& notes) {
  func.body = options.vectorizes ? vectorize_loops(func.body, notes) : without_vector_loops(func.body);
}

/// A vector operation no longer shows that its lanes conflict, so `build` could not object later.
void refuse_conflicting_lanes(PrimFunc func) {
  func.body = sink_allocations(rewrite_bottom_up(func.body, [](const Stmt& stmt) -> Stmt {
    const auto* loop = stmt.as<For>();
    if (!loop || loop->mode == LoopMode::Vectorized) return stmt;
    return as_serial(*loop);
  }));
  refuse_conflicts(func);
}

Partition requested_partition(const LowerOptions& options, Partition otherwise) {
  return options.partitions_constant_loops ? Partition::All : otherwise;
}

// clang-format off
constexpr Pass kPipeline[] = {
    {"LowerOpaqueBlock",        TW_PASS(body = without_blocks(f)), 1},
    {"PlanAndUpdateBufferAllocationLocation", TW_PASS(body = sink_allocations(body)), 1},
    {"CompactBufferAllocation", TW_PASS(body = compact_buffers(body)), 1},
    {"LowerTensorIntrin",       TW_PASS(body = use_implementations(body)), 1},
    {"InjectPrefetch",          TW_PASS(body = expand_prefetches(body, options.cache_line_bytes)), 1},
    {"FlattenBuffer",           TW_PASS(f = flatten_buffers(f)), 1},
    {"InjectSoftwarePipeline",  TW_PASS(body = pipeline_loops(body, notes)), 1},
    {"Simplify",                TW_PASS(body = simplify_statements(body)), 1},
    {"LoopPartition",           TW_PASS(body = partition_loops(body, requested_partition(options, Partition::Hinted))), 2},
    {"InjectVirtualThread",     TW_PASS(body = interleave_virtual_threads(body)), 2},
    {"InjectDoubleBuffer",      TW_PASS(body = double_buffer(body, notes)), 2},
    {"StorageRewrite",          reuse_unless_disabled, 2},
    {"UnrollLoop",              TW_PASS(body = mark_unrolled_loops(body, options.unroll, f.attributes)), 2},
    {"HoistIfThenElse",         TW_PASS(body = hoist_guards(body)), 2},
    {"SpecializeTiles",         TW_PASS(body = specialize_tiles(body)), 2},
    {"UnrollLoop",              TW_PASS(if (options.unroll.is_explicit) body = unroll_loops(body)), 2},
    {"Simplify",                TW_PASS(body = simplify_statements(body)), 2},
    {"HoistIfThenElse",         TW_PASS(body = hoist_guards(body)), 2},
    {"VectorizeLoop",           vectorize_unless_disabled, 2},
};

constexpr Pass kLonePasses[] = {
    {"VerifyVectorLoops",       TW_PASS(refuse_conflicting_lanes(f))},
    {"LowerOpaqueBlock",        TW_PASS(body = without_blocks(f))},
    {"PlanAndUpdateBufferAllocationLocation", TW_PASS(body = sink_allocations(body))},
    {"CompactBufferAllocation", TW_PASS(body = compact_buffers(body))},
    {"LowerTensorIntrin",       TW_PASS(body = use_implementations(body))},
    {"InjectPrefetch",          TW_PASS(body = expand_prefetches(body, options.cache_line_bytes))},
    {"FlattenBuffer",           TW_PASS(f = with_flat_buffers(f, options))},
    {"Simplify",                TW_PASS(body = simplify_statements(body, facts_of(f)))},
    {"RemoveNoOp",              TW_PASS(body = remove_no_ops(body))},
    {"InjectSoftwarePipeline",  TW_PASS(f = with_flat_buffers(f); body = pipeline_loops(body, notes))},
    {"SkipAssert",              TW_PASS(body = remove_asserts(body))},
    {"LoopPartition",           TW_PASS(body = partition_loops(without_blocks(f), requested_partition(options, Partition::Symbolic), facts_of(f)))},
    {"InjectVirtualThread",     TW_PASS(f = with_flat_buffers(f); body = interleave_virtual_threads(body))},
    {"InjectDoubleBuffer",      TW_PASS(f = with_flat_buffers(f); body = double_buffer(body, notes))},
    {"StorageRewrite",          TW_PASS(f = with_flat_buffers(f); body = reuse_storage(body, options.find_memory, LocalMemory::Reuse))},
    {"HoistIfThenElse",         TW_PASS(body = hoist_guards(body))},
    {"SpecializeTiles",         TW_PASS(body = specialize_tiles(without_blocks(f)))},
    {"UnrollLoop",              TW_PASS(body = unroll_within_limits(body, options.unroll, f.attributes))},
    {"VectorizeLoop",           TW_PASS(refuse_conflicting_lanes(f); f = with_flat_buffers(f); vectorize_unless_disabled(f, options, notes))},
    {"MakePackedAPI",           TW_PASS(f = make_packed_api(with_flat_buffers(f)))},
};
// clang-format on

#undef TW_PASS

}  // namespace

std::span<const Pass> lowering_pipeline() { return kPipeline; }

std::span<const Pass> lone_passes() { return kLonePasses; }

PrimFunc with_flat_buffers(PrimFunc func, const LowerOptions& options) {
  func.body = expand_prefetches(use_implementations(without_blocks(func)), options.cache_line_bytes);
  return flatten_buffers(func);
}

PrimFunc lower(const PrimFunc& func, const Target& target, std::vector<std::string>& notes) {
  PrimFunc result = func;
  const LowerOptions options{.cache_line_bytes = target.cache_line_bytes};
  std::string in_vtcm;
  for (const Pass& pass : kPipeline) {
    if (target.is_hexagon() && pass.run == reuse_unless_disabled) in_vtcm = list_vtcm_buffers(result.body);
    if (target.is_hexagon() && pass.run == vectorize_unless_disabled)
      result.body = fit_vector_loops(result.body, notes);
    pass.run(result, options, notes);
  }
  if (target.is_hexagon()) result.body = widen_prefetches(result.body);
  result.body = use_truncating_division(result.body);
  verify(result);
  require_addressable(result, target);
  const int64_t vtcm_bytes = in_vtcm.empty() ? 0 : vtcm_needed(result.body);
  require(vtcm_bytes <= target.vtcm_bytes,
          "the buffers in VTCM take {} bytes at once, which exceeds its capacity of {}: {}", vtcm_bytes,
          target.vtcm_bytes, in_vtcm);
  return result;
}

}  // namespace tw
