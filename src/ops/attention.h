// softmax(scores(q k')) v in one pass over the keys, with no matrix of scores in memory.
#pragma once

#include <functional>

#include "te/tensor.h"

namespace tw {

/// The operands, each as a function of the place of an element: (batch..., row or key, channel).
struct Attention {
  using Element = std::function<Expr(const Index&)>;

  Shape batch;
  /// So many neighbours along the last axis of the batch share their keys and values: all, or 1.
  int64_t sharing = 1;
  Expr rows;
  Expr keys;
  int64_t depth;  ///< The channels of a query and of a key.
  int64_t width;  ///< Those of a value.
  Element query;
  Element key;    ///< A load.
  Element value;  ///< Likewise.
  /// What becomes of the product at (batch..., row, key). The row may be up to a tile past the last.
  std::function<Expr(const Expr&, const Index&)> score;
  Expr reach;        ///< If not null, a row sees no key more than this past its own number.
  bool clears_nans;  ///< Whether a row whose softmax is NaN gives zeros.
  Element is_blank;  ///< If there is one: whether the row at (batch..., row, 0) does, whatever its softmax.
  std::vector<int64_t> order;  ///< The result is transposed by it. The channels stay last.
};

/// How the work is cut up.
struct AttentionTile {
  int64_t lanes;
  int64_t vectors;     ///< Of rows, in a task.
  int64_t keys;        ///< Whose scores are in registers at once.
  int64_t block;       ///< The keys whose scores are in the cache at once. A multiple of `keys`.
  int64_t value_rows;  ///< The tile of the second product. It divides the rows of a task.
  int64_t value_vectors;
  int64_t line;  ///< If not 0, keys and values are fetched ahead, so many elements at a time.
  bool is_threaded;
};

Tensor online_attention(const Attention& attention, const AttentionTile& tile);

/// The same on NVIDIA's tensor cores, whose operands and result are of `dtype`, which has 16 bits.
struct TensorCoreAttention {
  DataType dtype;
  int64_t warps;  ///< Of a block. Each takes 16 rows.
  int64_t keys;   ///< Of a step.
  int64_t lead;   ///< How many steps the copies are ahead.
};

Tensor tensor_core_attention(const Attention& attention, const TensorCoreAttention& tile);

}  // namespace tw
