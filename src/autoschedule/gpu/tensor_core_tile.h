#pragma once

#include "autoschedule/gpu/matmul_tile.h"

namespace tw {

/// The free choices of the rule for tensor cores.
struct TensorCoreTile {
  int64_t rows;  ///< Of a block.
  int64_t columns;
  bool uses_wgmma;
  int64_t row_groups = 1;  ///< Warps, or with wgmma, groups of four.
  int64_t column_groups = 1;
  int64_t depth = 64;              ///< Of a step.
  int64_t lead = 0;                ///< How many steps the copies are ahead.
  int64_t parts = 1;               ///< Of the depth, for blocks of their own; another kernel adds their sums.
  bool overlaps_products = false;  ///< Each starts before the last has ended, which takes one more buffer.
  bool copies_in_bulk = false;     ///< Wherever the copy engine can read an operand.
  bool stages_results = false;     ///< The sums pass through shared memory, to be written in whole rows.
};

/// Words after each row of staged sums, which put the fragments of four rows in different banks.
inline constexpr int64_t kStagingPadding = 8;

/// Whether the target has them, and allows a block the threads and the memory of the smallest tile.
bool has_room_for_tensor_cores(const Target& target);

/// The one that a model of the target's units expects to finish first, with whatever the tuner has decided.
TensorCoreTile choose_tensor_core_tile(const MatmulShape& shape, const Target& target, Choices& choices);

}  // namespace tw
