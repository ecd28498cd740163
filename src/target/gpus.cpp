#include "target/gpus.h"

#include <charconv>

#include "runtime/gpu/format.h"
#include "support/error.h"
#include "support/text.h"

namespace tw {
namespace {

struct Number {
  std::string_view option;
  int64_t GpuLimits::* field;
  int64_t least;
};

constexpr Number kNumbers[] = {{"max_num_threads", &GpuLimits::max_threads, 32},
                               {"max_shared_memory_per_block", &GpuLimits::shared_bytes, 4096},
                               {"texture_spatial_limit", &GpuLimits::image_limit, 0},
                               {"num_units", &GpuLimits::units, 1}};

constexpr std::pair<std::string_view, std::string_view> kFeatures[] = {
    {"supports_float16", "fp16"}, {"supports_subgroups", "subgroups"}, {"interpret", "interpreted"}};

/// From NVIDIA's table of compute capabilities.
void describe_cuda(Target& target) {
  int version = 0;
  const std::string_view arch = target.cpu;
  if (arch.starts_with("sm_")) std::from_chars(arch.begin() + 3, arch.end(), version);
  require(version >= 75, "-arch takes sm_75 or a later one, such as sm_80 or sm_90a; got {:?}{}", arch,
          version > 0 ? ""
                      : suggestion(arch, {"sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_90a",
                                          "sm_100", "sm_120"}));
  const bool is_hopper_like = version >= 90 && version < 120;
  target.gpu.shared_bytes = (is_hopper_like                   ? 227
                             : version == 80 || version == 87 ? 163
                             : version == 75                  ? 64
                                                              : 99)
                            << 10;
  target.gpu.units = is_hopper_like ? 132 : version == 80 ? 108 : 64;
  target.gpu.image_limit = 0;
  target.features = {"dp4a", "lop3", "shuffle"};
  if (version >= 80) target.features.insert(target.features.end(), {"mma", "async_copies"});
  if (version >= 90) target.features.insert(target.features.end(), {"early_start", "bulk_copies"});
  if (version == 90) target.features.emplace_back("wgmma");
}

}  // namespace

std::optional<Target> gpu_target(std::string_view kind, TargetOptions& options) {
  const auto* api = std::ranges::find(format::kGpuApis, kind, &format::GpuApi::name);
  if (api == std::end(format::kGpuApis)) return std::nullopt;
  Target target{
      .kind = static_cast<TargetKind>(static_cast<int>(TargetKind::OpenCl) + (api - format::kGpuApis)),
      .triple = std::string(api->name)};
  const bool is_cuda = target.kind == TargetKind::Cuda;
  if (is_cuda) target.cpu = options.take("arch", "sm_80");
  if (is_cuda) describe_cuda(target);
  const bool is_adreno = options.take("device") == "adreno";
  if (is_adreno) target.gpu = {.units = 4, .prefers_caches = true};

  for (const auto& [option, field, least] : kNumbers)
    target.gpu.*field = options.take_number(option, target.gpu.*field, least);
  target.gpu.uses_textures = options.take_number("textures", 0, 0) != 0 && target.gpu.image_limit > 0;
  for (const auto& [option, feature] : kFeatures) {
    const bool is_usual = (is_cuda && feature != "interpreted") || (is_adreno && feature == "fp16");
    if (options.take_number(option, is_usual, 0) != 0) target.features.emplace_back(feature);
  }
  // OpenCL 1.2 has none.
  if (target.kind == TargetKind::OpenCl) std::erase(target.features, "subgroups");
  options.finish();
  return target;
}

std::string gpu_target_text(const Target& target) {
  std::string text = target.triple;
  if (!target.cpu.empty()) text += " -arch=" + target.cpu;
  if (target.gpu.prefers_caches) text += " -device=adreno";
  if (target.gpu.uses_textures) text += " -textures=1";
  for (const Number& number : kNumbers)
    text += fmt::format(" -{}={}", number.option, target.gpu.*number.field);
  for (const auto& [option, feature] : kFeatures)
    text += fmt::format(" -{}={:d}", option, target.has(feature));
  return text;
}

}  // namespace tw
