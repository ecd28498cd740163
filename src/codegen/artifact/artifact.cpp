#include "codegen/artifact/artifact.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <string_view>
#include <system_error>
#include <unordered_map>
#include <utility>

#include "runtime/core/checksum.h"
#include "support/error.h"
#include "support/integer.h"
#include "support/text.h"

namespace tw {
namespace {

[[noreturn]] void fail_to_write(std::string_view what) {
  fail(ErrorKind::File, "cannot write {}: {}", what, std::generic_category().message(errno));
}

/// The header of an ELF file with no machine and no segments, which starts an artifact that has no CPU's
/// code.
Elf64_Ehdr empty_elf() {
  return {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
          .e_type = ET_NONE,
          .e_version = EV_CURRENT,
          .e_ehsize = sizeof(Elf64_Ehdr)};
}

/// All that comes before the weights, and where each part of it lies.
class Head {
 public:
  explicit Head(const Artifact& artifact) : program_(artifact.program.assemble()) {
    TW_ASSERT(artifact.kernels.empty() || !artifact.variants.empty());
    if (artifact.variants.empty() || !artifact.variants[0].elf.starts_with(ELFMAG))
      append(std::vector{empty_elf()});
    std::vector<format::Variant> variants;
    variants.reserve(artifact.variants.size());
    for (const KernelLibrary& library : artifact.variants) variants.push_back(add_variant(library));
    std::vector<format::Text> kernels;
    kernels.reserve(artifact.kernels.size());
    for (const std::string& symbol : artifact.kernels) kernels.push_back(program_.add_string(symbol));

    trailer.variants = append(variants);
    trailer.kernels = append(kernels);
    append_entries(artifact);
    append_functions(artifact.functions);
    trailer.dims = append(dims_);
    trailer.registers = append(program_.registers);
    trailer.instructions = append(program_.instructions);
    trailer.operands = append(program_.operands);
    trailer.strings = append(program_.strings);
    trailer.report = append(artifact.report);
  }

  std::string bytes;
  format::Trailer trailer{};

 private:
  template <class Table>
  format::Range append(const Table& table) {
    bytes.resize(round_up(std::ssize(bytes), alignof(uint64_t)));
    const format::Range range{bytes.size(), std::span(table).size_bytes()};
    if (!table.empty()) bytes.append(reinterpret_cast<const char*>(table.data()), range.size);
    return range;
  }

  format::Variant add_variant(const KernelLibrary& library) {
    return {append(library.elf), program_.add_string(library.triple),
            program_.add_string(joined(library.features, ","))};
  }

  void append_entries(const Artifact& artifact) {
    std::vector<format::Entry> entries;
    std::vector<format::Tensor> inputs;
    std::vector<format::Tensor> outputs;
    for (const EntryPoint& entry : artifact.entries) {
      entries.push_back({program_.add_string(entry.name), entry.inputs, entry.outputs, entry.instructions});
      add_signatures(std::span(artifact.inputs).subspan(entry.inputs.first, entry.inputs.count),
                     /*bind_names=*/true, inputs);
    }
    add_signatures(artifact.outputs, /*bind_names=*/false, outputs);
    trailer.entries = append(entries);
    trailer.inputs = append(inputs);
    trailer.outputs = append(outputs);
  }

  void add_signatures(std::span<const TensorSignature> signatures, bool bind_names,
                      std::vector<format::Tensor>& tensors) {
    std::unordered_map<std::string_view, uint32_t> first_uses;
    for (const TensorSignature& signature : signatures) {
      if (signature.shape.size() > format::kMaxRank) {
        fail(ErrorKind::Unsupported, "'{}' has {} axes, and an input or output may have at most {}",
             signature.name, signature.shape.size(), format::kMaxRank);
      }
      tensors.push_back({program_.add_string(signature.name), signature.dtype,
                         static_cast<uint32_t>(dims_.size()), static_cast<uint32_t>(signature.shape.size()),
                         static_cast<uint32_t>(signature.overwrites ? *signature.overwrites + 1 : 0)});
      for (const SignatureDim& dim : signature.shape) {
        auto first_use = static_cast<uint32_t>(dims_.size());
        if (bind_names && dim.size == format::kSymbolic && !dim.name.empty()) {
          first_use = first_uses.try_emplace(dim.name, first_use).first->second;
        }
        dims_.push_back({dim.size, program_.add_string(dim.name), first_use});
      }
    }
  }

  void append_functions(const std::vector<PublicFunction>& sources) {
    std::vector<format::Function> functions;
    std::vector<format::Parameter> parameters;
    std::vector<format::Formula> formulas;
    std::vector<format::Term> terms;
    const auto next = [](const auto& table, const auto& records) {
      return format::Span{static_cast<uint32_t>(table.size()), static_cast<uint32_t>(records.size())};
    };
    const auto add_formulas = [&](const std::vector<format::Formula>& own) {
      const format::Span span = next(formulas, own);
      for (const format::Formula& formula : own) formulas.emplace_back(formula).terms.first += terms.size();
      return span;
    };
    for (const PublicFunction& source : sources) {
      const format::Span dims = next(dims_, source.sizes);
      functions.push_back({program_.add_string(source.name), source.kernel,
                           next(parameters, source.parameters), dims, add_formulas(source.relations),
                           add_formulas(source.scalars)});
      for (const auto& [name, record] : source.parameters) {
        format::Tensor& tensor = parameters.emplace_back(record).tensor;
        tensor.name = program_.add_string(name);
        tensor.first_dim += dims.first;
      }
      for (const auto& [dim, first_use] : source.sizes)
        dims_.push_back({dim.size, program_.add_string(dim.name), dims.first + first_use});
      terms.insert(terms.end(), source.terms.begin(), source.terms.end());
    }
    trailer.functions = append(functions);
    trailer.parameters = append(parameters);
    trailer.formulas = append(formulas);
    trailer.terms = append(terms);
  }

  HostProgram::Tables program_;
  std::vector<format::Dim> dims_;
};

struct Unmap {
  size_t size;
  void operator()(std::byte* address) const { munmap(address, size); }
};
using Mapping = std::unique_ptr<std::byte, Unmap>;

Mapping map_file(const runtime::Descriptor& descriptor, size_t size, int protection) {
  void* address = mmap(nullptr, size, protection, MAP_SHARED, descriptor.get(), 0);
  if (address == MAP_FAILED) fail_to_write("the artifact to memory");
  return {static_cast<std::byte*>(address), Unmap{size}};
}

/// Writes in pieces as large as the system takes, which lets the page cache use large pages.
bool write_all(int descriptor, const std::byte* data, size_t size) {
  while (size > 0) {
    const ssize_t written = write(descriptor, data, size);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return false;
    data += written;
    size -= written;
  }
  return true;
}

}  // namespace

int64_t ArtifactWeights::add(int64_t bytes, Fill fill) {
  TW_ASSERT(bytes >= 0);
  const int64_t offset = size_;
  if (bytes > 0) entries_.push_back({offset, bytes, std::move(fill)});
  size_ += round_up(bytes, TW_ALIGNMENT);
  return offset;
}

int64_t ArtifactWeights::add(int64_t bytes, std::shared_ptr<const void> data) {
  return add(bytes, [source = std::move(data)](std::span<std::byte> destination) {
    std::memcpy(destination.data(), source.get(), destination.size());
  });
}

void ArtifactWeights::drain_into(std::byte* destination) {
  for (Entry& entry : entries_) {
    std::exchange(entry.fill, nullptr)({destination + entry.offset, static_cast<size_t>(entry.bytes)});
  }
  entries_.clear();
}

void Artifact::end_entry(std::string name) {
  const auto rest = [](format::Span last, size_t size) {
    return format::Span{last.first + last.count, static_cast<uint32_t>(size) - last.first - last.count};
  };
  const EntryPoint last = entries.empty() ? EntryPoint{} : entries.back();
  entries.push_back({std::move(name), rest(last.inputs, inputs.size()), rest(last.outputs, outputs.size()),
                     program.end_entry()});
}

ArtifactFile::ArtifactFile(Artifact artifact) {
  if (artifact.entries.empty()) artifact.end_entry("main");
  const Head head(artifact);
  const int64_t weight_bytes = artifact.weights.size();
  const bool is_large = std::cmp_greater_equal(weight_bytes, format::kLargePage);
  const int64_t weight_offset =
      round_up(std::ssize(head.bytes), is_large ? format::kLargePage : TW_ALIGNMENT);
  size_ = weight_offset + weight_bytes + int64_t{sizeof(format::Trailer)};

  descriptor_ = runtime::Descriptor(memfd_create("tilewright-artifact", MFD_CLOEXEC));
  if (!descriptor_ || ftruncate(descriptor_.get(), size_) != 0) fail_to_write("the artifact to memory");
  const Mapping file = map_file(descriptor_, size_, PROT_READ | PROT_WRITE);
  std::byte* weights = file.get() + weight_offset;
  std::memcpy(file.get(), head.bytes.data(), head.bytes.size());
  artifact.weights.drain_into(weights);

  format::Trailer trailer = head.trailer;
  trailer.weights = {static_cast<uint64_t>(weight_offset), static_cast<uint64_t>(weight_bytes)};
  trailer.head_checksum = format::checksum(file.get(), weight_offset);
  trailer.weights_checksum = format::checksum(weights, weight_bytes);
  trailer.checksum = format::checksum(&trailer, offsetof(format::Trailer, checksum));
  trailer.version = format::kVersion;
  trailer.magic = format::kMagic;
  std::memcpy(weights + weight_bytes, &trailer, sizeof trailer);
}

std::string ArtifactFile::path() const { return fmt::format("/proc/self/fd/{}", descriptor_.get()); }

std::string ArtifactFile::embedded() const {
  const format::Embedded header{format::Embedded::kMarker, format::kMagic, static_cast<uint64_t>(size_)};
  const Mapping file = map_file(descriptor_, size_, PROT_READ);
  return std::string(reinterpret_cast<const char*>(&header), sizeof header)
      .append(reinterpret_cast<const char*>(file.get()), size_);
}

void ArtifactFile::save(const std::string& destination) const {
  const std::string named = fmt::format("'{}'", destination);
  struct stat existing{};
  if (stat(destination.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode)) {
    fail(ErrorKind::File, "cannot write {}: it exists and is not a regular file", named);
  }

  static std::atomic<uint64_t> saves{0};
  const std::string folder = destination.substr(0, destination.rfind('/') + 1);
  const Mapping file = map_file(descriptor_, size_, PROT_READ);
  std::string temporary;
  int output = -1;
  do {
    temporary = fmt::format("{}.tilewright-{}-{}.tmp", folder, getpid(), saves++);
    output = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (output < 0 && errno == EEXIST);
  if (output < 0) fail_to_write(named);

  const bool written = write_all(output, file.get(), size_);
  if (close(output) == 0 && written && rename(temporary.c_str(), destination.c_str()) == 0) return;
  const int cause = errno;
  unlink(temporary.c_str());
  errno = cause;
  fail_to_write(named);
}

}  // namespace tw
