#include "target/gpus.h"

#include <charconv>
#include <map>

#include "runtime/gpu/format.h"
#include "support/error.h"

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

class Options {
 public:
  explicit Options(std::span<const std::string_view> words) {
    for (const std::string_view word : words) {
      const size_t equals = word.find('=');
      require(word.starts_with('-') && equals != word.npos,
              "a target's option is written -name=value, got {:?}", word);
      values_[word.substr(1, equals - 1)] = word.substr(equals + 1);
    }
  }

  std::string_view take(std::string_view option, std::string_view otherwise) {
    const auto found = values_.extract(option);
    return found ? found.mapped() : otherwise;
  }

  int64_t take(std::string_view option, int64_t otherwise, int64_t least) {
    if (!values_.contains(option)) return otherwise;
    const std::string_view text = take(option, "");
    int32_t value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    require(error == std::errc() && end == text.end() && value >= least,
            "the target option -{} takes a number from {} to {}, got {:?}", option, least, INT32_MAX, text);
    return value;
  }

  void require_all_taken() const {
    if (!values_.empty()) fail(ErrorKind::Value, "unknown target option {:?}", values_.begin()->first);
  }

 private:
  std::map<std::string_view, std::string_view> values_;
};

/// From NVIDIA's table of compute capabilities.
void describe_cuda(Target& target) {
  int version = 0;
  const std::string_view arch = target.cpu;
  if (arch.starts_with("sm_")) std::from_chars(arch.begin() + 3, arch.end(), version);
  require(version >= 75, "-arch takes sm_75 or a later one, such as sm_80 or sm_90a; got {:?}", arch);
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

std::optional<Target> parse_gpu_target(std::span<const std::string_view> words) {
  const auto* api = std::ranges::find(format::kGpuApis, words.empty() ? "" : words[0], &format::GpuApi::name);
  if (api == std::end(format::kGpuApis)) return std::nullopt;
  Target target{
      .kind = static_cast<TargetKind>(static_cast<int>(TargetKind::OpenCl) + (api - format::kGpuApis)),
      .triple = std::string(api->name)};
  Options options(words.subspan(1));
  const bool is_cuda = target.kind == TargetKind::Cuda;
  if (is_cuda) target.cpu = options.take("arch", "sm_80");
  if (is_cuda) describe_cuda(target);
  const bool is_adreno = options.take("device", "") == "adreno";
  if (is_adreno) target.gpu = {.units = 4, .prefers_caches = true};

  for (const auto& [option, field, least] : kNumbers)
    target.gpu.*field = options.take(option, target.gpu.*field, least);
  target.gpu.uses_textures = options.take("textures", 0, 0) != 0 && target.gpu.image_limit > 0;
  for (const auto& [option, feature] : kFeatures) {
    const bool is_usual = (is_cuda && feature != "interpreted") || (is_adreno && feature == "fp16");
    if (options.take(option, is_usual, 0) != 0) target.features.emplace_back(feature);
  }
  // OpenCL 1.2 has none.
  if (target.kind == TargetKind::OpenCl) std::erase(target.features, "subgroups");
  options.require_all_taken();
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
