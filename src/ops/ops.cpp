#include "ops/ops.h"

#include "ops/fixed_point.h"

namespace tw {

const OperatorRegistry& operators() {
  static const OperatorRegistry registry = [] {
    OperatorRegistry all;
    for (const auto add_family :
         {add_elementwise, add_views, add_indexing, add_resize, add_reductions, add_running_totals,
          add_contractions, add_windows, add_winograd, add_selection, add_scatter, add_iterative,
          add_quantization, add_grouped_products, add_fixed_point, add_word_images}) {
      add_family(all);
    }
    return all;
  }();
  return registry;
}

}  // namespace tw
