#include "target/target.h"

#include "support/error.h"
#include "support/text.h"
#include "target/gpus.h"
#include "target/hexagon.h"
#include "target/host.h"
#include "target/options.h"

namespace tw {
namespace {

bool lists(std::string_view list, std::string_view word) {
  return std::ranges::count(split_words(list), word) > 0;
}

/// The words in one field of every row of a table.
template <class Row>
std::vector<std::string> choices(std::span<const Row> rows, std::string_view Row::* field) {
  std::vector<std::string> all;
  for (const Row& row : rows) {
    for (const std::string_view word : split_words(row.*field)) all.emplace_back(word);
  }
  return all;
}

std::string_view name_of(const Architecture& architecture) { return split_words(architecture.names).front(); }

/// Features that always include whatever they imply.
class FeatureSet {
 public:
  explicit FeatureSet(const Architecture& architecture) : architecture_(architecture) {}

  void add(std::string_view name) {
    for (const CpuFeature& version : architecture_.versions) {
      if (version.name != name) continue;
      for (const std::string_view implied : split_words(version.implies)) add(implied);
      return;
    }
    const CpuFeature* feature = find(name);
    if (!feature || has(name)) return;
    members_.push_back(feature->name);
    for (const std::string_view implied : split_words(feature->implies)) add(implied);
  }

  void remove(std::string_view name) {
    require(!lists(architecture_.baseline, name), "{} is part of every {} CPU, and cannot be turned off",
            name, name_of(architecture_));
    if (!find(name) || std::erase(members_, name) == 0) return;
    for (const CpuFeature& feature : architecture_.features) {
      if (lists(feature.implies, name)) remove(feature.name);
    }
  }

  /// Makes the set as near to `allowed` as it can be without going past it.
  void fill(const std::vector<std::string>& allowed) {
    for (const std::string& name : allowed) add(name);
    for (const CpuFeature& feature : architecture_.features) {
      if (!std::ranges::count(allowed, feature.name)) remove(feature.name);
    }
  }

  bool has(std::string_view name) const { return std::ranges::count(members_, name) > 0; }

  std::vector<std::string> names() const {
    std::vector<std::string> ordered;
    for (const CpuFeature& feature : architecture_.features) {
      if (has(feature.name)) ordered.emplace_back(feature.name);
    }
    return ordered;
  }

 private:
  /// Null for a feature that makes no difference to generated code.
  const CpuFeature* find(std::string_view name) const {
    const auto found = std::ranges::find(architecture_.features, name, &CpuFeature::name);
    if (found != architecture_.features.end()) return &*found;
    if (lists(architecture_.baseline, name) || lists(architecture_.unused, name)) return nullptr;
    const std::vector<std::string> known = choices(architecture_.features, &CpuFeature::name);
    fail(ErrorKind::Value, "unknown {} feature {:?}{}; the features are {}", name_of(architecture_), name,
         suggestion(name, known), joined(known));
  }

  const Architecture& architecture_;
  Words members_;
};

const Architecture& architecture_of(std::string_view triple) {
  const Words parts = split_words(triple, "-");
  const bool is_linux = parts.size() == 1 || std::ranges::count(parts, "linux") > 0;
  for (const Architecture* architecture : {&kX86, &kAArch64}) {
    if (is_linux && lists(architecture->names, parts.front()) && !triple.ends_with("32"))
      return *architecture;
  }
  const std::vector<std::string> known = {"x86_64-linux-gnu", "aarch64-linux-gnu", "x86_64-linux-android",
                                          "aarch64-linux-android"};
  fail(ErrorKind::Value, "cannot compile for the triple {:?}{}; the triples are {}", triple,
       suggestion(triple, known), joined(known));
}

const CpuModel& model_of(const Architecture& architecture, std::string_view cpu) {
  for (const CpuModel& model : architecture.cpus) {
    if (lists(model.names, cpu)) return model;
  }
  std::vector<std::string> known = choices(architecture.cpus, &CpuModel::names);
  known.insert(known.begin(), "native");
  fail(ErrorKind::Value, "unknown {} CPU {:?}{}; the CPUs are {}; -mtriple chooses the architecture",
       name_of(architecture), cpu, suggestion(cpu, known), joined(known));
}

FeatureSet features_of(const Architecture& architecture, const CpuModel& model) {
  FeatureSet features(architecture);
  for (const std::string_view name : split_words(model.features)) features.add(name);
  return features;
}

struct CpuChoice {
  std::string_view triple;
  std::string_view cpu;
  Words attributes;
};

/// Fills in what follows from the features and the model.
void describe(Target& target, const CpuModel& model) {
  if (target.is_x86()) {
    target.vector_bits = target.has("avx512f") ? 512 : target.has("avx") ? 256 : 128;
    target.vector_registers = target.has("avx512f") ? 32 : 16;
    target.has_fma = target.has("fma");
  } else {
    target.vector_registers = 32;
    target.has_fma = true;
  }
  const double share =
      std::min(1.0, static_cast<double>(model.pipe_bits) / static_cast<double>(target.vector_bits));
  target.halves_vectors = share < 1;
  target.fma_per_cycle = model.fma_pipes * share;
  target.follows_streams = model.follows_streams;
  target.loads_per_cycle = model.load_pipes * share;
  target.l1_bytes = model.l1_kib << 10;
  target.l2_bytes = model.l2_kib << 10;
}

Target llvm_target(const CpuChoice& choice) {
  const HostCpu& host = host_cpu();
  const Architecture& architecture =
      choice.triple.empty() ? *host.architecture : architecture_of(choice.triple);
  const bool is_host = choice.cpu == "native" || (choice.cpu.empty() && choice.triple.empty());
  require(!is_host || &architecture == host.architecture,
          "-mcpu=native means this {} machine, but the triple is {:?}", name_of(*host.architecture),
          choice.triple);

  Target target{.kind = TargetKind::Llvm};
  const bool is_android = choice.triple.find("android") != std::string_view::npos;
  target.triple = fmt::format("{}-unknown-linux-{}", name_of(architecture), is_android ? "android" : "gnu");
  target.cpu = is_host              ? host.cpu
               : choice.cpu.empty() ? split_words(architecture.cpus[0].names)[0]
                                    : choice.cpu;

  const CpuModel& model = model_of(architecture, target.cpu);
  FeatureSet features = features_of(architecture, model);
  if (is_host) features.fill(host.features);
  for (const std::string_view attribute : choice.attributes) {
    if (attribute.starts_with('-')) {
      features.remove(attribute.substr(1));
    } else {
      features.add(attribute.substr(attribute.starts_with('+') ? 1 : 0));
    }
  }
  target.features = features.names();

  describe(target, model);
  if (is_host && host.l1_bytes > 0) target.l1_bytes = host.l1_bytes;
  if (is_host && host.l2_bytes > 0) target.l2_bytes = host.l2_bytes;
  if (is_host && host.cache_line_bytes > 0) target.cache_line_bytes = host.cache_line_bytes;
  return target;
}

}  // namespace

Target parse_target(std::string_view text) {
  const std::string lower = lower_case(text);
  const Words words = split_words(lower);
  const std::string_view kind = words.empty() ? "" : words.front();
  if (lists("c interp stackvm", kind)) {
    require(words.size() == 1, "the target {} takes no options, got {:?}", kind, text);
    return {.kind = kind == "c" ? TargetKind::C : TargetKind::Interp};
  }
  TargetOptions options(std::span(words).subspan(words.empty() ? 0 : 1));
  if (kind == "hexagon") return hexagon_target(options);
  if (const auto gpu = gpu_target(kind, options)) return *gpu;
  require(lists("cpu llvm", kind),
          "unknown target {:?}; the targets are cpu, llvm, hexagon, opencl, vulkan, cuda, c and interp",
          text);
  const CpuChoice choice{options.take("mtriple"), options.take("mcpu"), options.take_list("mattr")};
  options.finish();
  return llvm_target(choice);
}

Target host_baseline() { return llvm_target({.triple = name_of(*host_cpu().architecture)}); }

std::string to_string(const Target& target) {
  if (target.is_gpu()) return gpu_target_text(target);
  if (target.kind != TargetKind::Llvm) return target.kind == TargetKind::C ? "c" : "interp";
  if (target.is_hexagon()) return hexagon_text(target);
  const Architecture& architecture = architecture_of(target.triple);
  const FeatureSet usual = features_of(architecture, model_of(architecture, target.cpu));
  std::string changes;
  for (const auto& [name, implies] : architecture.features) {
    if (target.has(name) == usual.has(name)) continue;
    changes += fmt::format("{}{}{}", changes.empty() ? " -mattr=" : ",", target.has(name) ? '+' : '-', name);
  }
  return fmt::format("llvm -mtriple={} -mcpu={}{}", target.triple, target.cpu, changes);
}

}  // namespace tw
