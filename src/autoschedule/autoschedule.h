#pragma once

#include <string>
#include <vector>

#include "autoschedule/choices.h"
#include "ir/index_map.h"
#include "ir/stmt.h"
#include "target/target.h"

namespace tw {

/// How one buffer of a kernel lies in memory.
struct Storage {
  IndexMap layout;
  /// The data is known at compile time, so the rules may choose `layout`. Room that it leaves holds zeros.
  bool is_constant = false;
  bool is_texture = false;  ///< In the scope "global.texture". The rules choose that too for a constant.
};

struct ScheduledKernel {
  PrimFunc func;                   ///< Its buffers have their physical shapes.
  std::vector<IndexMap> layouts;   ///< One for each buffer: as given, or as chosen for a constant.
  std::string trace;               ///< The primitives that were applied, as Python.
  std::vector<std::string> notes;  ///< What was left scalar or serial, and why.
  std::vector<Choice> choices;
};

/// Schedules a function that has one loop nest for each block, and buffers in their logical shapes.
/// `storage` has an entry for each buffer. Takes no measurement. If a step is refused under `decisions`, so
/// is the call.
ScheduledKernel autoschedule(const PrimFunc& func, const Target& target, const std::vector<Storage>& storage,
                             const Decisions& decisions = {});

/// How many neighbouring channels of an image with `channels` of them should lie together, for the kernels of
/// `target`. It divides `channels`, unless it is a texel's four.
int64_t channel_block(const Target& target, DataType dtype, int64_t channels);
/// (n, c, spatial...) to (n, c // block, spatial..., c % block).
IndexMap channel_blocks(int64_t rank, int64_t block);
/// Both, for an image; the identity if its channels are symbolic.
IndexMap usual_blocks(const Target& target, const Buffer& image);

/// Whether a graph for `target` would keep a tensor of the physical shape `stored` in a texture, if it fits
/// in an image.
bool can_be_texture(const Target& target, DataType dtype, const Shape& stored);
bool fits_image(const Target& target, const Shape& stored);

}  // namespace tw
