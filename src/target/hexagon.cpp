#include "target/hexagon.h"

#include <charconv>

#include "support/error.h"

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
  std::string known;
  for (const Version& version : kVersions)
    known.append(known.empty() ? "" : ", ").append(version.cpu.substr(kFamily.size()));
  require(found != std::end(kVersions), "unknown Hexagon target {:?}; the versions are {}", cpu, known);
  return *found;
}

int64_t parse_capacity(std::string_view text) {
  int64_t bytes = -1;
  const bool is_whole =
      std::from_chars(text.data(), text.data() + text.size(), bytes).ptr == text.data() + text.size();
  require(is_whole && bytes >= 0 && bytes <= kMostVtcm && bytes % 128 == 0,
          "a target's VTCM capacity is a multiple of 128 bytes, up to {}; got {:?}", kMostVtcm, text);
  return bytes;
}

}  // namespace

Target hexagon_target(std::span<const std::string_view> options) {
  Target target{.kind = TargetKind::Llvm,
                .triple = "hexagon-unknown-none-elf",
                .cpu = std::string(kVersions[0].cpu),
                .pointer_bits = 32,
                .vector_bits = int64_t{8} * kHvxBytes,
                .vector_registers = 32,
                .fma_per_cycle = 1,
                .loads_per_cycle = 1,
                .l1_bytes = 1 << 20,  // Vectors come straight from the second cache.
                .l2_bytes = 1 << 20,
                .cache_line_bytes = 128};
  bool has_qfloat = true;
  for (const std::string_view word : options) {
    const std::string_view value = word.substr(word.find('=') + 1);
    if (word.starts_with("-mcpu=")) {
      target.cpu = value;
    } else if (word.starts_with("-vtcm-capacity=")) {
      target.vtcm_bytes = parse_capacity(value);
    } else {
      require(word == "-mattr=-hvx-qfloat",
              "unknown target option {:?}; Hexagon's are -mcpu=, -vtcm-capacity= and -mattr=-hvx-qfloat",
              word);
      has_qfloat = false;
    }
  }
  const Version& version = version_of(target.cpu);
  if (target.vtcm_bytes == 0) target.vtcm_bytes = version.vtcm_bytes;
  target.features = {"hvx" + target.cpu.substr(kFamily.size()), "hvx-length128b"};
  if (has_qfloat) target.features.emplace_back("hvx-qfloat");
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
