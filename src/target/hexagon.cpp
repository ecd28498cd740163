#include "target/hexagon.h"

#include "support/error.h"
#include "support/text.h"

namespace tw {
namespace {

struct Version {
  std::string_view cpu;
  int64_t vtcm_bytes;
  unsigned llvm;
};

constexpr Version kVersions[] = {
    {"hexagonv68", 4 << 20, 19}, {"hexagonv69", 8 << 20, 19}, {"hexagonv71", 2 << 20, 19},
    {"hexagonv73", 8 << 20, 19}, {"hexagonv75", 8 << 20, 20}, {"hexagonv79", 8 << 20, 20},
    {"hexagonv81", 8 << 20, 22},
};

constexpr std::string_view kFamily = "hexagon";
constexpr int64_t kMostVtcm = 1 << 30;

const Version& version_of(std::string_view cpu) {
  const Version* found = std::ranges::find(kVersions, cpu, &Version::cpu);
  if (found != std::end(kVersions)) return *found;
  std::vector<std::string> known;
  for (const Version& version : kVersions) known.emplace_back(version.cpu);
  fail(ErrorKind::Value, "unknown Hexagon target {:?}{}; the versions are {}", cpu, suggestion(cpu, known),
       replaced(joined(known), kFamily, ""));
}

}  // namespace

Target hexagon_target(TargetOptions& options) {
  Target target{.kind = TargetKind::Llvm,
                .triple = "hexagon-unknown-none-elf",
                .cpu = std::string(options.take("mcpu", kVersions[0].cpu)),
                .pointer_bits = 32,
                .vector_bits = int64_t{8} * kHvxBytes,
                .vector_registers = 32,
                .fma_per_cycle = 1,
                .loads_per_cycle = 1,
                .l1_bytes = 1 << 20,  // Vectors come straight from the second cache.
                .l2_bytes = 1 << 20,
                .cache_line_bytes = 128};
  target.vtcm_bytes = options.take_number("vtcm-capacity", 0, INT32_MIN);
  require(target.vtcm_bytes >= 0 && target.vtcm_bytes <= kMostVtcm && target.vtcm_bytes % kHvxBytes == 0,
          "a target's VTCM capacity is a multiple of {} bytes, up to {}; got {}", kHvxBytes, kMostVtcm,
          target.vtcm_bytes);
  const std::string_view attribute = options.take("mattr");
  require(attribute.empty() || attribute == "-hvx-qfloat",
          "Hexagon's only attribute is -hvx-qfloat, got {:?}", attribute);
  options.finish();

  const Version& version = version_of(target.cpu);
  if (target.vtcm_bytes == 0) target.vtcm_bytes = version.vtcm_bytes;
  target.features = {"hvx" + target.cpu.substr(kFamily.size()), "hvx-length128b"};
  if (attribute.empty()) target.features.emplace_back("hvx-qfloat");
  return target;
}

std::string hexagon_text(const Target& target) {
  const bool is_usual = target.vtcm_bytes == version_of(target.cpu).vtcm_bytes;
  return fmt::format("hexagon -mcpu={}{}{}", target.cpu,
                     is_usual ? "" : fmt::format(" -vtcm-capacity={}", target.vtcm_bytes),
                     target.has("hvx-qfloat") ? "" : " -mattr=-hvx-qfloat");
}

unsigned llvm_needed_for(const Target& target) { return version_of(target.cpu).llvm; }

}  // namespace tw
