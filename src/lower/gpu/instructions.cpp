#include "lower/gpu/instructions.h"

#include <algorithm>

#include "lower/gpu/passes.h"

namespace tw {
namespace {

constexpr int64_t kGroupThreads = 4 * kWarpThreads;

/// In the order of `Instruction`.
constexpr InstructionInfo kInstructions[] = {
    {"tw_dp4a", "dp4a", 1},
    {"tw_and_or", "lop3", 1},
    {"tw_shuffle_xor", "shuffle", kWarpThreads},
    {"tw_ldmatrix", "mma", kWarpThreads},
    {"tw_mma", "mma", kWarpThreads},
    {"tw_wgmma_start", "wgmma", kGroupThreads},
    {"tw_wgmma", "wgmma", kGroupThreads},
    {"tw_wgmma_wait", "wgmma", kGroupThreads},
    {"tw_start_copy", "async_copies", 1},
    {"tw_start_bulk_copy", "bulk_copies", 1},
    {"tw_end_copy_group", "async_copies", 1},
    {"tw_await_copies", "async_copies", 1},
    {"tw_await_earlier_kernel", "early_start", 1},
};

/// `loops` are those around `stmt` that are bound to `threadIdx.x`.
void check_calls(const Stmt& stmt, const Target& target, int64_t threads, std::vector<const For*> loops) {
  const auto check = [&](const Expr& expr) {
    const auto instruction = as_instruction(expr);
    if (!instruction) return;
    const auto& [name, feature, together] = info_of(*instruction);
    if (!target.has(feature))
      fail(ErrorKind::Unsupported, "an intrinsic needs {}, which the target {} lacks", feature,
           target.cpu.empty() ? target.triple : target.cpu);
    if (instruction == Instruction::StartBulkCopy && !loops.empty())
      fail(ErrorKind::Unsupported,
           "one thread starts a bulk copy, so no loop around it may be bound to threadIdx.x");
    if (together > 1 &&
        (loops.size() != 1 || !is_const(loops[0]->extent, together) || threads % together != 0))
      fail(ErrorKind::Unsupported,
           "an intrinsic with {} takes {} threads along threadIdx.x, so no loop around it may be bound to "
           "that, "
           "and a block must have a multiple of them along it, got {}",
           feature, together, threads);
  };
  if (stmt.as<For>() && stmt.as<For>()->mode == LoopMode::ThreadX) loops.push_back(stmt.as<For>());
  for_each_child(
      stmt, [&](const Expr& root) { for_each_expr(root, check); },
      [&](const Stmt& child) { check_calls(child, target, threads, loops); });
}

}  // namespace

const InstructionInfo& info_of(Instruction instruction) {
  return kInstructions[static_cast<size_t>(instruction)];
}

std::optional<Instruction> as_instruction(const Expr& expr) {
  const auto* call = expr.as<Extern>();
  if (!call) return std::nullopt;
  const auto* found = std::ranges::find(kInstructions, call->name, &InstructionInfo::name);
  if (found == std::end(kInstructions)) return std::nullopt;
  return static_cast<Instruction>(found - kInstructions);
}

Expr instruction_value(Instruction instruction, DataType type, std::vector<Expr> args) {
  return Extern{type, ExternKind::C, std::string(info_of(instruction).name), std::move(args),
                instruction <= Instruction::AndOr};
}

Stmt instruction_call(Instruction instruction, std::vector<Expr> args) {
  return Evaluate{instruction_value(instruction, kInt32, std::move(args))};
}

bool uses_instruction(const Stmt& root, Instruction instruction) {
  return any_expr(root, [&](const Expr& expr) { return as_instruction(expr) == instruction; });
}

void check_instructions(const Stmt& kernel, const Target& target) {
  check_calls(kernel, target, thread_counts(kernel)[0], {});
}

}  // namespace tw
