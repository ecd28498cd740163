// Puts kernels, a host program and weights together as the one file that the runtime loads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/artifact/host_program.h"
#include "runtime/core/function_format.h"
#include "runtime/descriptor.h"
#include "tilewright/abi.h"

namespace tw {

/// A static size, as in `{3}`, or a symbolic one, as in `SignatureDim::symbolic("batch")`.
struct SignatureDim {
  int64_t size = format::kSymbolic;
  /// Dimensions of inputs that share a name must agree; an empty name agrees with anything. For an output the
  /// name only describes, and may be a formula.
  std::string name;

  static SignatureDim symbolic(std::string name) { return {format::kSymbolic, std::move(name)}; }
};

/// An input or output of the model.
struct TensorSignature {
  std::string name;
  TwDataType dtype{};
  std::vector<SignatureDim> shape;
  std::optional<size_t> overwrites;  ///< Of an output: the input whose memory it takes.
};

/// One of a model's functions.
struct EntryPoint {
  std::string name;
  format::Span inputs;
  format::Span outputs;
  format::Span instructions;
};

/// A kernel that a user calls, as function_format.h describes it. Every index counts from this function's own
/// first record.
struct PublicFunction {
  struct Parameter {
    std::string name;
    format::Parameter record;  ///< All but its name.
  };
  struct Size {
    SignatureDim dim;
    uint32_t first_use;
  };

  std::string name;
  uint32_t kernel = 0;
  std::vector<Parameter> parameters;
  std::vector<Size> sizes;
  std::vector<format::Formula> relations;
  std::vector<format::Formula> scalars;
  std::vector<format::Term> terms;
};

/// One build of all the kernels.
struct KernelLibrary {
  std::string elf;                    ///< The bytes of a linked shared object, or a GPU's parts.
  std::string triple;                 ///< Such as "x86_64-unknown-linux-gnu".
  std::vector<std::string> features;  ///< LLVM's names of the CPU features that it needs, such as "avx2".
};

/// The constant data of a model. Nothing is read or copied until the artifact is written.
class ArtifactWeights {
 public:
  /// Writes one weight straight into the file. The bytes start as zeros, and are aligned to TW_ALIGNMENT.
  using Fill = std::function<void(std::span<std::byte>)>;

  /// Each returns the offset for `HostArg::weights`, a multiple of TW_ALIGNMENT.
  int64_t add(int64_t bytes, Fill fill);
  int64_t add(int64_t bytes, std::shared_ptr<const void> data);

  int64_t size() const { return size_; }

  /// Fills `size()` bytes, letting go of each source as soon as it is written.
  void drain_into(std::byte* destination);

 private:
  struct Entry {
    int64_t offset;
    int64_t bytes;
    Fill fill;
  };
  std::vector<Entry> entries_;
  int64_t size_ = 0;
};

struct Artifact {
  std::vector<KernelLibrary> variants;  ///< Best first. May be empty if there are no kernels.
  std::vector<std::string> kernels;     ///< The symbols that each variant exports.
  std::vector<TensorSignature> inputs;
  std::vector<TensorSignature> outputs;
  std::vector<PublicFunction> functions;
  HostProgram program;
  ArtifactWeights weights;
  std::string report = "{}";        ///< A JSON object, for `tilewright inspect`.
  std::vector<EntryPoint> entries;  ///< If there are none, all the rest is one, named "main".

  /// Makes a function of the inputs, outputs and instructions that were added since the last call.
  void end_entry(std::string name);
};

/// A finished artifact, held in an anonymous file in memory.
///
/// Python's `Executable` owns one. `tw.load` needs only its method `_file()`, which returns `path()`, and
/// `export_library` is `save`.
class ArtifactFile {
 public:
  explicit ArtifactFile(Artifact artifact);

  /// A path that opens the file for as long as this object lives. A model loaded from it lives on by itself.
  std::string path() const;
  int64_t size() const { return size_; }

  /// The bytes to embed in an object file: a `format::Embedded`, and then this artifact.
  std::string embedded() const;

  /// Writes a copy beside `destination` and renames it, so a model loaded from that path keeps running.
  /// Throws ErrorKind::File.
  void save(const std::string& destination) const;

 private:
  runtime::Descriptor descriptor_;
  int64_t size_ = 0;
};

}  // namespace tw
