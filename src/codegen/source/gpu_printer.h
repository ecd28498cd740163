#pragma once

#include "codegen/source/gpu.h"
#include "codegen/source/gpu_scalars.h"
#include "lower/gpu/lower.h"

namespace tw::codegen {

/// What the dialects for GPUs share: threads, the three kinds of memory, and checks that fail.
///
/// Global and shared memory hold bits. A vector that is known to be aligned moves as words, 16 bytes at a
/// time; any other moves lane by lane. A thread's own memory holds values, so that it can become registers.
class GpuPrinter : public GpuScalars {
 public:
  GpuSource print_kernel(const PrimFunc& kernel);

 protected:
  struct Parameter {
    Buffer buffer;  ///< Null for a scalar.
    Text name;
    format::GpuParameter record;
    Text type;  ///< Of a scalar.
  };
  struct SharedBuffer {
    Buffer buffer;
    Text name;
    int64_t offset;  ///< Were those of a phase laid end to end.
    int64_t bytes;
  };

  /// The whole source, around the kernel's statements.
  virtual Text assemble(const Text& name, const Text& body) = 0;
  /// Of a block, or of a thread along one axis.
  virtual Text position(LoopMode axis) const = 0;
  /// Whether a launch may start a few more blocks than were asked for.
  virtual bool has_spare_blocks() const { return false; }

  virtual Text read_bits(const Buffer& buffer, const Text& index) = 0;
  virtual Text write_bits(const Buffer& buffer, const Text& index, const Text& bits) = 0;
  /// These move 1, 2 or 4 words from the element `index` on, which is aligned to them all. They print
  /// statements.
  virtual std::vector<Text> read_words(const Buffer& buffer, const Text& index, int64_t count) = 0;
  virtual void write_words(const Buffer& buffer, const Text& index, const std::vector<Text>& words) = 0;

  /// A texel is a `tw_texel`, with the floats x, y, z and w. `xy` is two integers, with a comma between.
  virtual Text read_texel(const Buffer&, const Text& /*xy*/) { TW_UNREACHABLE(); }
  virtual Text write_texel(const Buffer&, const Text& /*xy*/, const Text& /*channels*/) { TW_UNREACHABLE(); }
  virtual Text image_width(const Buffer&) { TW_UNREACHABLE(); }

  /// Sets the first word of the status to `ticket` if it is 0, and gives what it was.
  virtual Text claim_status(const Text& status, const Text& ticket) = 0;

  Text call(const Extern& e, bool is_used) override;
  bool is_written(const Buffer& buffer) const;
  bool is_parameter(const Buffer& buffer) const;
  /// The most words that any access of `buffer` moves at once.
  int64_t widest_access(const Buffer& buffer) const {
    return widths_.contains(buffer) ? widths_.at(buffer) : 1;
  }

  GpuSource result_;
  std::vector<Parameter> parameters_;
  std::vector<SharedBuffer> shared_;
  bool has_global_barrier_ = false;

 private:
  Text read(const Load& e) override;
  void write(const Store& s) override;
  void allocate(const Buffer& buffer, FunctionRef<void()> body) override;
  void share_out(const For& loop, const Text& extent) override;
  void fail_with(const std::string& message, const std::vector<Text>& values) override;
  bool stops_on_failure() const override { return !has_barrier_; }
  void prefetch(const Text&) override {}

  void survey(const PrimFunc& kernel);
  void add_parameters(const PrimFunc& kernel);
  bool is_private(const Buffer& buffer) const {
    return !is_parameter(buffer) && buffer->scope.rank != ScopeRank::Shared;
  }
  bool is_image(const Buffer& buffer) const { return is_parameter(buffer) && image_layout_of(buffer); }
  /// How many words of an access can move at once; 0 if it must go lane by lane.
  static int64_t words_at_once(const Buffer& buffer, const Expr& index, const Expr& mask);
  /// `index` is that of an element.
  Text coordinates(const Buffer& image, const Text& index);
  Text read_image(const Load& e);
  void write_image(const Store& s);

  std::vector<Buffer> written_;
  NodeMap<Buffer, int64_t> widths_;
  NodeSet<Buffer> phase_starts_;
  Buffer status_;
  Var ticket_;
  bool has_barrier_ = false;
};

}  // namespace tw::codegen
