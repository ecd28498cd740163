#pragma once

#include "autoschedule/choices.h"
#include "target/target.h"

namespace tw {

/// `batch` products of [rows, depth] by [depth, columns].
struct MatmulShape {
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t element_bytes;
};

/// The free choices of the rule for products on a GPU.
struct MatmulTile {
  int64_t thread_rows;  ///< Of accumulators, in one thread.
  int64_t thread_columns;
  int64_t row_threads;  ///< In a block.
  int64_t column_threads;
  int64_t depth;      ///< Of what is fetched at once.
  int64_t parts = 1;  ///< Of the depth, for blocks of their own; another kernel adds their sums.

  int64_t rows() const { return thread_rows * row_threads; }
  int64_t columns() const { return thread_columns * column_threads; }
};

/// The one that a model of the target's units expects to finish first.
MatmulTile choose_matmul_tile(const MatmulShape& shape, const GpuLimits& gpu);
/// `usual`, with whatever the tuner has decided instead.
MatmulTile vary(MatmulTile usual, const GpuLimits& gpu, Choices& choices);

}  // namespace tw
