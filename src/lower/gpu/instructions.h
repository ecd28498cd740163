// The instructions of NVIDIA's GPUs that the IR reaches by calls, and the memories that suit them.
#pragma once

#include "ir/stmt.h"

namespace tw {

/// Lowering lays out the last two dimensions of a temporary in one of these scopes. What a program means does
/// not depend on that.
///
/// Fragments are tiles of 8 by 8, in which the thread 4 * row + column / 2 of a warp holds an element.
inline const Scope kFragments{ScopeRank::Local, ".fragments"};
/// Panels that are `kPanelBytes` wide. The pieces of 16 bytes in a row change places by the row's number, so
/// that those of one column fall in all the banks.
inline const Scope kSwizzled{ScopeRank::Shared, ".swizzled"};
inline constexpr int64_t kPanelBytes = 128;
inline constexpr int64_t kWarpThreads = 32;

/// The comments give the arguments. `&x` is an `Address`; of a private array, unless it is `shared` or
/// `global`.
enum class Instruction : uint8_t {
  Dot,           ///< (a, b, sum, whether a's bytes are signed, whether b's are): dp4a
  AndOr,         ///< (a, b, c): a & b | c, which the assembler would not merge if two are constants
  Shuffle,       ///< (value, distance): that of the lane whose number differs in those bits
  LoadMatrices,  ///< (&fragment, &shared row, whether to transpose): ldmatrix
  Mma,           ///< (&sums, &a, &b): mma.sync of 16 x 8 x 16
  WgmmaStart,    ///< (&sums)
  /// (&sums, &shared a, &shared b, whether a is transposed, whether b is, elements between b's panels)
  Wgmma,
  WgmmaWait,  ///< (&sums, how many may go on): ends a group
  StartCopy,  ///< (&shared, &global, how many bytes come from there; zeros fill the rest): cp.async
  /// (&shared, &global, elements from row to row there): cp.async.bulk.tensor of rows of a panel
  StartBulkCopy,
  EndCopyGroup,        ///< (): of the thread's own copies
  AwaitCopies,         ///< (how many groups may go on)
  AwaitEarlierKernel,  ///< ()
};

struct InstructionInfo {
  std::string_view name;     ///< Of the `Extern`.
  std::string_view feature;  ///< That the target must have.
  int64_t threads;           ///< That run it together, side by side along `threadIdx.x`.
};

const InstructionInfo& info_of(Instruction instruction);
std::optional<Instruction> as_instruction(const Expr& expr);
Expr instruction_value(Instruction instruction, DataType type, std::vector<Expr> args);
Stmt instruction_call(Instruction instruction, std::vector<Expr> args);
bool uses_instruction(const Stmt& root, Instruction instruction);

}  // namespace tw
