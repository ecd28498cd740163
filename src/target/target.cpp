#include "target/target.h"

#include "support/error.h"
#include "support/text.h"
#include "target/gpus.h"
#include "target/hexagon.h"
#include "target/host.h"

namespace tw {
namespace {

using Words = std::vector<std::string_view>;

Words split(std::string_view text, std::string_view separators = " \t\r\n") {
  Words words;
  for (size_t at = text.find_first_not_of(separators); at != text.npos;
       at = text.find_first_not_of(separators, at)) {
    words.push_back(text.substr(at, text.find_first_of(separators, at) - at));
    at += words.back().size();
  }
  return words;
}

bool lists(std::string_view list, std::string_view word) { return std::ranges::count(split(list), word) > 0; }

/// The words in one field of every row of a table, with commas between.
template <class Row>
std::string choices(std::span<const Row> rows, std::string_view Row::* field) {
  std::string text;
  for (const Row& row : rows) {
    for (const std::string_view word : split(row.*field)) text.append(text.empty() ? "" : ", ").append(word);
  }
  return text;
}

std::string_view name_of(const Architecture& architecture) { return split(architecture.names).front(); }

/// Features that always include whatever they imply.
class FeatureSet {
 public:
  explicit FeatureSet(const Architecture& architecture) : architecture_(architecture) {}

  void add(std::string_view name) {
    for (const CpuFeature& version : architecture_.versions) {
      if (version.name != name) continue;
      for (const std::string_view implied : split(version.implies)) add(implied);
      return;
    }
    const CpuFeature* feature = find(name);
    if (!feature || has(name)) return;
    members_.push_back(feature->name);
    for (const std::string_view implied : split(feature->implies)) add(implied);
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
    require(lists(architecture_.baseline, name) || lists(architecture_.unused, name),
            "unknown {} feature {:?}; the features are {}", name_of(architecture_), name,
            choices(architecture_.features, &CpuFeature::name));
    return nullptr;
  }

  const Architecture& architecture_;
  Words members_;
};

const Architecture& architecture_of(std::string_view triple) {
  const Words parts = split(triple, "-");
  const bool is_linux = parts.size() == 1 || std::ranges::count(parts, "linux") > 0;
  for (const Architecture* architecture : {&kX86, &kAArch64}) {
    if (is_linux && lists(architecture->names, parts.front()) && !triple.ends_with("32"))
      return *architecture;
  }
  fail(ErrorKind::Value,
       "cannot compile for the triple {:?}; the triples are x86_64-linux-gnu, aarch64-linux-gnu, "
       "x86_64-linux-android and aarch64-linux-android",
       triple);
}

const CpuModel& model_of(const Architecture& architecture, std::string_view cpu) {
  for (const CpuModel& model : architecture.cpus) {
    if (lists(model.names, cpu)) return model;
  }
  fail(ErrorKind::Value, "unknown {} CPU {:?}; the CPUs are native, {}; -mtriple chooses the architecture",
       name_of(architecture), cpu, choices(architecture.cpus, &CpuModel::names));
}

FeatureSet features_of(const Architecture& architecture, const CpuModel& model) {
  FeatureSet features(architecture);
  for (const std::string_view name : split(model.features)) features.add(name);
  return features;
}

struct Options {
  std::string_view triple;
  std::string_view cpu;
  Words attributes;
};

Options parse_options(std::span<const std::string_view> words) {
  Options options;
  for (const std::string_view word : words) {
    const size_t equals = std::min(word.find('='), word.size());
    const std::string_view key = word.substr(0, equals).substr(word.starts_with("--") ? 1 : 0);
    const std::string_view value = word.substr(std::min(equals + 1, word.size()));
    require(key == "-mtriple" || key == "-mcpu" || key == "-mattr",
            "unknown target option {:?}; the options are -mtriple=, -mcpu= and -mattr=", word);
    require(!value.empty(), "the target option {0} needs a value, as in {0}=VALUE", key);
    if (key == "-mattr") {
      for (const std::string_view attribute : split(value, ",")) options.attributes.push_back(attribute);
      continue;
    }
    std::string_view& field = key == "-mcpu" ? options.cpu : options.triple;
    require(field.empty(), "the target option {} is given twice", key);
    field = value;
  }
  return options;
}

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
  target.fma_per_cycle = model.fma_pipes * share;
  target.loads_per_cycle = model.load_pipes * share;
  target.l1_bytes = model.l1_kib << 10;
  target.l2_bytes = model.l2_kib << 10;
}

Target llvm_target(const Options& options) {
  const HostCpu& host = host_cpu();
  const Architecture& architecture =
      options.triple.empty() ? *host.architecture : architecture_of(options.triple);
  const bool is_host = options.cpu == "native" || (options.cpu.empty() && options.triple.empty());
  require(!is_host || &architecture == host.architecture,
          "-mcpu=native means this {} machine, but the triple is {:?}", name_of(*host.architecture),
          options.triple);

  Target target{.kind = TargetKind::Llvm};
  const bool is_android = options.triple.find("android") != std::string_view::npos;
  target.triple = fmt::format("{}-unknown-linux-{}", name_of(architecture), is_android ? "android" : "gnu");
  target.cpu = is_host ? host.cpu : options.cpu.empty() ? split(architecture.cpus[0].names)[0] : options.cpu;

  const CpuModel& model = model_of(architecture, target.cpu);
  FeatureSet features = features_of(architecture, model);
  if (is_host) features.fill(host.features);
  for (const std::string_view attribute : options.attributes) {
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
  const Words words = split(lower);
  if (const auto gpu = parse_gpu_target(words)) return *gpu;
  const std::string_view kind = words.empty() ? "" : words.front();
  if (kind == "hexagon") return hexagon_target(std::span(words).subspan(1));
  if (lists("cpu llvm", kind)) return llvm_target(parse_options(std::span(words).subspan(1)));
  require(lists("c interp stackvm", kind),
          "unknown target {:?}; the targets are cpu, llvm [-mtriple=...] [-mcpu=...] [-mattr=...], "
          "hexagon, c and interp",
          text);
  require(words.size() == 1, "the target {} takes no options, got {:?}", kind, text);
  return {.kind = kind == "c" ? TargetKind::C : TargetKind::Interp};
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
