#include "lower/gpu/lower.h"

#include <algorithm>

#include "arith/empty_reductions.h"
#include "ir/printer.h"
#include "ir/verify.h"
#include "ir/visit.h"
#include "lower/gpu/passes.h"
#include "lower/passes.h"
#include "lower/rewriting.h"
#include "support/error.h"

namespace tw {
namespace {

using Notes = std::vector<std::string>;

/// Replaces each kernel, which `rewrite` is given with the facts that hold around it.
Stmt map_kernels(const Stmt& host, const Analyzer& facts,
                 FunctionRef<Stmt(const Stmt&, const Analyzer&)> rewrite) {
  if (host.as<For>() && host.as<For>()->mode == LoopMode::BlockX) return rewrite(host, facts);
  return map_children_with_facts(host, facts, [&](const Stmt& child, const Analyzer& inside) {
    return map_kernels(child, inside, rewrite);
  });
}

Stmt without_truncating_division(const Stmt& root) {
  return rewrite_exprs(root, [](const Expr& e) {
    const auto* node = e.as<Binary>();
    if (!node || !e.dtype().is_index() || (node->op != BinaryOp::TruncDiv && node->op != BinaryOp::TruncMod))
      return e;
    return by_floor_division(*node);
  });
}

std::vector<Buffer> constants_of(const PrimFunc& func) {
  const Annotation* positions = find_annotation(func.attributes, kConstantBuffers);
  std::vector<Buffer> constants;
  for (size_t n = 0; positions && n < func.buffers.size(); ++n) {
    if (std::ranges::count(positions->values, static_cast<int64_t>(n), const_int) > 0)
      constants.push_back(func.buffers[n]);
  }
  return constants;
}

/// Loops stay marked to unroll, since the driver's compiler does that in less time than it reads the copies.
Stmt finish_kernel(const Stmt& kernel, const Analyzer& outside, const PrimFunc& func, const Target& target,
                   Notes& notes) {
  const auto [pipelined, staged] = pipeline_threads(kernel, outside, target);
  For blocks = *pipelined.as<For>();
  const Analyzer facts = outside.with(blocks.var, blocks.extent);
  Stmt& body = blocks.body;
  body = interleave_virtual_threads(simplify_statements(body, facts));
  body = mark_unrolled_loops(double_buffer(body, notes), {}, func.attributes);
  body = insert_barriers(blocks, ScopeRank::Shared, staged.ordered).as<For>()->body;
  body = without_truncating_division(simplify_statements(hoist_guards(body), facts));
  if (target.kind == TargetKind::Cuda) body = overlay_shared_memory(load_before_storing(body));
  const auto [check, marked] = choose_index_width(blocks);

  // A GPU has no use for vectors but to move memory, so lanes that lie apart are nothing to report.
  Notes all;
  Stmt vectorized = start_copies(vectorize_loops(marked, all), staged.awaited, notes);
  vectorized = read_fields_as_floats(swizzle_addresses(vectorized, outside), outside, target);
  std::ranges::copy_if(all, std::back_inserter(notes),
                       [](const std::string& note) { return note.starts_with("the loop"); });
  if (target.has("early_start")) vectorized = await_earlier_kernel(vectorized, constants_of(func));
  return seq({check, stage_images(use_truncating_division(vectorized),
                                  find_annotation(func.attributes, kPadsTexels), notes)});
}

}  // namespace

bool is_gpu_kernel(const PrimFunc& func) {
  return find_annotation(func.attributes, "tir.is_global_func") != nullptr;
}

std::vector<PrimFunc> lower_for_gpu(const PrimFunc& func, const Target& target, Notes& notes) {
  PrimFunc result = func;
  Stmt& body = result.body;
  body = reduce_across_threads(mark_fills(init_empty_reductions(body, facts_of(func))), target);
  body = lay_out_memories(use_implementations(compact_buffers(sink_allocations(lower_blocks(body)))));
  body = map_kernels(find_kernels(body, notes), {}, [&](const Stmt& kernel, const Analyzer&) {
    check_instructions(kernel, target);
    return map_kernels(hoist_threads(kernel, target, notes), {}, [](const Stmt& hoisted, const Analyzer&) {
      return compact_buffers(hoisted, ScopeRank::Local);
    });
  });
  result = flatten_buffers(use_images(result, target, notes));
  body = map_kernels(body, facts_of(result), [&](const Stmt& kernel, const Analyzer& facts) {
    return finish_kernel(kernel, facts, result, target, notes);
  });
  for (const Var& var : free_variables(body)) {
    if (!contains(func.scalars, var))
      fail(ErrorKind::Unsupported,
           "the size of a large temporary depends on `{}`, and so is not known before its kernel starts",
           var);
  }
  std::vector<PrimFunc> functions = split_host_and_device(result);
  for (const PrimFunc& each : functions) verify(each);
  return functions;
}

}  // namespace tw
