#include "autoschedule/autoschedule.h"

#include <algorithm>

#include "autoschedule/gpu/rules.h"
#include "autoschedule/strips.h"
#include "support/error.h"

namespace tw {
namespace {

/// Whether the rules know what to make of every statement.
bool is_schedulable(const PrimFunc& func) {
  return std::ranges::all_of(sites_of(func.body), [](const Site& site) {
    if (!site.block() || !as_computation(*site.block()) || site.block()->where) return false;
    const std::vector<BlockAxis>& axes = site.block()->axes;
    for (size_t i = 0; i < axes.size() && axes.size() == site.loops.size(); ++i) {
      if (!axes[i].value.same_as(site.loop(i).var) || site.loop(i).mode != LoopMode::Serial) return false;
      if (is_const(axes[i].extent, 0)) return false;
    }
    return axes.size() == site.loops.size();
  });
}

void schedule_stages(Kernel& kernel) {
  std::vector<BlockName> done;
  const auto finish = [&](const std::vector<BlockName>& blocks) {
    done.insert(done.end(), blocks.begin(), blocks.end());
  };
  const std::vector<BlockName> original = kernel.sch.blocks();
  const auto pending = [&] {
    std::vector<BlockName> blocks = kernel.sch.blocks();
    std::erase_if(blocks, [&](const BlockName& block) {
      return std::ranges::count(done, block) > 0 || std::ranges::count(original, block) == 0;
    });
    return blocks;
  };

  for (const BlockName& block : pending()) {
    if (std::ranges::count(pending(), block) > 0) finish(schedule_grouped_dots(kernel, block));
    if (std::ranges::count(pending(), block) > 0) finish(schedule_scalar_dots(kernel, block));
    if (std::ranges::count(pending(), block) > 0 && is_contraction(kernel, block))
      finish(schedule_contraction(kernel, block));
  }
  while (!pending().empty()) {
    std::vector<BlockName> group = stages_feeding_last(kernel, pending());
    std::vector<BlockName> reductions = group;
    std::erase_if(reductions, [&](const BlockName& block) { return !kernel.is_reduction(block); });
    const auto elements = [&](const BlockName& block) {
      return estimate(element_count(kernel.result_of(block)->shape));
    };
    if (reductions.empty()) {
      if (!schedule_cases(kernel, group)) {
        group = {group.back()};
        schedule_map(kernel, group[0]);
      }
    } else if (reductions.size() == 1 && elements(group.back()) <= elements(reductions[0]) &&
               prefers_spatial_lanes(kernel, reductions[0])) {
      group = schedule_stencil(kernel, reductions[0]);
    } else {
      schedule_rows(kernel, group);
    }
    finish(group);
  }
}

ScheduledKernel apply_rules(Kernel kernel, const Decisions& decisions) {
  kernel.choices = Choices(decisions);
  if (kernel.target->is_gpu()) {
    apply_gpu_rules(kernel);
    return kernel.finish();
  }
  inline_cheap_stages(kernel);
  if (Kernel trial = kernel; cut_into_strips(trial)) {
    try {
      schedule_stages(trial);
      join_strips(trial);
      return trial.finish();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Schedule || !decisions.empty()) throw;
      kernel.notes.push_back(
          fmt::format("the stages do not run in strips, since a step was refused: {}", error.what()));
    }
  }
  schedule_stages(kernel);
  return kernel.finish();
}

}  // namespace

std::vector<BlockName> stages_feeding_last(const Kernel& kernel, const std::vector<BlockName>& pending) {
  std::vector<BlockName> group{pending.back()};
  for (size_t i = pending.size() - 1; i-- > 0;) {
    const auto is_in_group = [&](const BlockName& block) { return std::ranges::count(group, block) > 0; };
    const std::vector<BlockName> consumers = kernel.consumers_of(pending[i]);
    if (kernel.is_parameter(kernel.result_of(pending[i])) || consumers.empty()) continue;
    if (std::ranges::all_of(consumers, is_in_group)) group.insert(group.begin(), pending[i]);
  }
  return group;
}

ScheduledKernel autoschedule(const PrimFunc& func, const Target& target, const std::vector<Storage>& storage,
                             const Decisions& decisions) {
  Kernel plain(func, target, storage);
  std::string reason = "it has a statement that is not a plain loop nest around one computation";
  if (is_schedulable(func)) {
    try {
      return apply_rules(plain, decisions);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Schedule || !decisions.empty()) throw;
      reason = fmt::format("a step was refused: {}", error.what());
    }
  }
  if (target.is_gpu()) bind_outer_loops(plain);
  plain.notes.push_back(
      fmt::format("the kernel is left {}, since {}", target.is_gpu() ? "untiled" : "scalar", reason));
  return plain.finish();
}

int64_t channel_block(const Target& target, DataType dtype, int64_t channels) {
  // A texel, even if the last is not full; or else all of them, so that a pixel is a row of a matrix.
  if (target.is_gpu())
    return target.gpu.prefers_caches || target.gpu.uses_textures ? std::min(channels, kTexel) : channels;
  // Whole cache lines, and few enough that the rows under a window stay in the first cache.
  const int64_t line = target.cache_line_bytes / dtype.bytes();
  // Half lines are better than one block of many channels, whose pixels lie too far apart to be fetched
  // ahead.
  if (channels > 4 * line && channels % line == line / 2 && target.lanes(dtype) <= line / 2) return line / 2;
  return channels % (2 * line) == 0 ? 2 * line : channels % line == 0 ? line : channels;
}

IndexMap channel_blocks(int64_t rank, int64_t block) {
  IndexMap map{.inputs = {Var("n"), Var("c")}};
  for (int64_t d = 2; d < rank; ++d) map.inputs.emplace_back(fmt::format("x{}", d - 2));
  map.outputs.assign(map.inputs.begin(), map.inputs.end());
  map.outputs[1] = map.inputs[1] / block;
  map.outputs.push_back(map.inputs[1] % block);
  return map;
}

IndexMap usual_blocks(const Target& target, const Buffer& image) {
  const int64_t channels = const_int(image->shape[1]).value_or(0);
  if (channels == 0) return {};
  return channel_blocks(std::ssize(image->shape), channel_block(target, image->dtype, channels));
}

bool can_be_texture(const Target& target, DataType dtype, const Shape& stored) {
  return target.gpu.uses_textures && (dtype == kFloat32 || dtype == kFloat16) && stored.size() >= 3 &&
         is_const(stored.back(), kTexel);
}

bool fits_image(const Target& target, const Shape& stored) {
  const auto fits = [&](const Expr& side) {
    return const_int(side) > 0 && const_int(side) <= target.gpu.image_limit;
  };
  return fits(stored.end()[-2]) && fits(element_count({stored.begin(), stored.end() - 2}));
}

}  // namespace tw
