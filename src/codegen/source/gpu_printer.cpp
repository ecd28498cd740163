#include "codegen/source/gpu_printer.h"

#include <algorithm>
#include <bit>

#include "codegen/lowered.h"
#include "ir/abi.h"
#include "ir/builders.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "support/integer.h"

namespace tw::codegen {
namespace {

using Text = std::string;
using format::GpuParameter;

constexpr int64_t kWordBytes = 4;
constexpr int64_t kChannels = 4;

}  // namespace

GpuSource GpuPrinter::print_kernel(const PrimFunc& kernel) {
  has_wide_indices_ = has_wide_indices(kernel.body);
  result_.threads = thread_counts(kernel.body);
  survey(kernel);
  const Text body = aside(1, [&] {
    add_parameters(kernel);
    print(kernel.body);
  });
  result_.text = assemble(kernel.name, body);
  for (const Parameter& parameter : parameters_) result_.parameters.push_back(parameter.record);
  return std::move(result_);
}

void GpuPrinter::survey(const PrimFunc& kernel) {
  written_ = buffers_written(kernel.body);
  const Assert* assertion = nullptr;
  bool has_check = false;
  const auto note_access = [&](const Buffer& buffer, const std::vector<Expr>& indices, const Expr& mask) {
    widths_[buffer] = std::max({widths_[buffer], words_at_once(buffer, indices[0], mask), int64_t{1}});
  };
  for_each_stmt(kernel.body, [&](const Stmt& stmt) {
    has_barrier_ = has_barrier_ || stmt.as<Barrier>();
    has_global_barrier_ =
        has_global_barrier_ || (stmt.as<Barrier>() && stmt.as<Barrier>()->rank == ScopeRank::Global);
    if (const auto* loop = stmt.as<For>(); loop && starts_phase(*loop))
      phase_starts_.insert(loop->body.as<Allocate>()->buffers[0]);
    if (stmt.as<Assert>()) assertion = stmt.as<Assert>();
    if (const auto* store = stmt.as<Store>()) note_access(store->buffer, store->indices, store->mask);
  });
  if (has_wide_indices_) result_.needs.insert("int64");
  for_each_expr(kernel.body, [&](const Expr& e) {
    has_check = has_check || e.as<Checked>();
    if (const auto* load = e.as<Load>()) note_access(load->buffer, load->indices, load->mask);
    if (e.dtype().bits == 64 && !e.dtype().is_index() && !e.dtype().is_handle())
      result_.needs.insert("int64");
    if (e.dtype().element() == kFloat64) result_.needs.insert("fp64");
  });
  if (assertion && has_barrier_)
    fail(ErrorKind::Unsupported,
         "a kernel with barriers cannot assert, since the threads that fail would have to go on; it is not "
         "proved that `{}`: {}",
         assertion->cond, assertion->message);
  if (!assertion && !has_check) return;
  status_ = written_.emplace_back(BufferInfo{"status", kUInt32, {sizeof(format::GpuStatus) / kWordBytes}});
  ticket_ = Var("ticket", kUInt32);
}

void GpuPrinter::add_parameters(const PrimFunc& kernel) {
  for (const Buffer& buffer : kernel.buffers) {
    const auto image = image_layout_of(buffer);
    if (image) result_.needs.insert("images");
    parameters_.push_back({buffer,
                           define(buffer),
                           {image ? GpuParameter::Image : GpuParameter::Buffer, to_abi(buffer->dtype),
                            is_written(buffer), static_cast<uint32_t>(image ? image->width : 0)}});
  }
  for (const Var& scalar : kernel.scalars) {
    const DataType type = scalar.dtype();
    if (type.is_handle()) fail(ErrorKind::Unsupported, "a GPU's kernel cannot take the handle `{}`", scalar);
    const DataType passed = type.is_index()   ? (has_wide_indices_ ? kInt64 : kInt32)
                            : type.bits >= 32 ? type
                            : type.is_float() ? kFloat32
                                              : kInt32;
    const Text& name = define(scalar);
    parameters_.push_back({{}, name + "given", {GpuParameter::Scalar, to_abi(passed)}, type_name(passed)});
    line("{} {} = {};", type_name(type), name,
         type.is_index() ? name + "given" : convert(passed, type, name + "given"));
  }
  if (!status_) return;
  parameters_.push_back({status_, define(status_), {GpuParameter::Status, to_abi(kUInt32), true}});
  parameters_.push_back({{}, define(ticket_), {GpuParameter::Ticket, to_abi(kUInt32)}, type_name(kUInt32)});
}

bool GpuPrinter::is_written(const Buffer& buffer) const { return contains(written_, buffer); }

bool GpuPrinter::is_parameter(const Buffer& buffer) const {
  return std::ranges::any_of(parameters_,
                             [&](const Parameter& parameter) { return parameter.buffer.same_as(buffer); });
}

int64_t GpuPrinter::words_at_once(const Buffer& buffer, const Expr& index, const Expr& mask) {
  for (int64_t bytes = format::kGpuVectorBytes;
       !mask && bytes >= std::max(kWordBytes, 2 * buffer->dtype.bytes()); bytes /= 2) {
    if (aligned_start(index, bytes / buffer->dtype.bytes())) return bytes / kWordBytes;
  }
  return 0;
}

Text GpuPrinter::read(const Load& e) {
  const DataType type = e.buffer->dtype;
  if (is_private(e.buffer))
    return masked(e, fmt::format("{}[{}]", name_of(e.buffer), cast(kInt32, subscript(e.indices))));
  if (is_image(e.buffer)) return read_image(e);
  const int64_t count = words_at_once(e.buffer, e.indices[0], e.mask);
  if (count == 0) return masked(e, from_memory(type, read_bits(e.buffer, subscript(e.indices))));

  const Text start = once(e.indices[0].as<Ramp>()->base);
  std::vector<Text> lanes;
  while (lanes.size() < e.type().lanes) {
    const std::vector<Text> words =
        read_words(e.buffer, fmt::format("({} + {})", start, lanes.size()), count);
    for (const Text& bits : regroup(words, 32, type.bits)) lanes.push_back(from_memory(type, bits));
  }
  return keep_lanes(e.type(), lanes);
}

void GpuPrinter::write(const Store& s) {
  const DataType type = s.value.dtype();
  if (is_image(s.buffer)) return write_image(s);
  if (const int64_t count = is_private(s.buffer) ? 0 : words_at_once(s.buffer, s.indices[0], s.mask)) {
    const Text start = once(s.indices[0].as<Ramp>()->base);
    std::vector<Text> lanes = lanes_of(type, print(s.value));
    for (Text& lane : lanes) lane = to_memory(type.element(), lane);
    const std::vector<Text> words = regroup(lanes, type.bits, 32);
    for (int64_t at = 0; at < std::ssize(words); at += count)
      write_words(s.buffer, fmt::format("({} + {})", start, at * 32 / type.bits),
                  {words.begin() + at, words.begin() + at + count});
    return;
  }
  const Text value = settled(s, s.value);
  const Text index = settled(s, s.indices[0]);
  const Text guard = s.mask ? fmt::format("if ({}) ", settled(s, s.mask)) : "";
  for_lanes(type, guard + (is_private(s.buffer)
                               ? fmt::format("{}[{}] = {};", name_of(s.buffer), cast(kInt32, index), value)
                               : write_bits(s.buffer, index, to_memory(type.element(), value))));
}

Text GpuPrinter::coordinates(const Buffer& image, const Text& index) {
  const Text texel = cast(kInt32, index + " >> 2");
  const int64_t pitch = image_layout_of(image)->pitch;
  if (pitch > 0)
    return fmt::format("{0} & {1}, {0} >> {2}", texel, pitch - 1, std::countr_zero<uint64_t>(pitch));
  return fmt::format("{0} % {1}, {0} / {1}", texel, image_width(image));
}

Text GpuPrinter::read_image(const Load& e) {
  const auto element = [&](const Text& channel) { return cast(e.buffer->dtype, channel); };
  const Expr start = aligned_start(e.indices[0], kChannels);
  if (!start) {
    const Text index = once(e.indices[0]);
    return masked(
        e, element(fmt::format("tw_channel({}, {})", read_texel(e.buffer, coordinates(e.buffer, index)),
                               cast(kInt32, index + " & 3"))));
  }
  std::vector<Text> lanes;
  for (int64_t at = 0; at < e.type().lanes; at += kChannels) {
    // Under a mask, the texel may not exist.
    const Expr first = e.mask ? max(min(start + at, e.buffer->shape[0] - kChannels), 0) : start + at;
    const Text texel = temporary();
    line("tw_texel {} = {};", texel, read_texel(e.buffer, coordinates(e.buffer, once(first))));
    for (const char* channel : {".x", ".y", ".z", ".w"}) lanes.push_back(element(texel + channel));
  }
  return masked(e, keep_lanes(e.type(), lanes));
}

void GpuPrinter::write_image(const Store& s) {
  const Expr start = aligned_start(s.indices[0], kChannels);
  const Expr value = s.mask ? select(s.mask, s.value, make_int(s.value.dtype(), 0)) : s.value;
  std::vector<Text> lanes = lanes_of(value.dtype(), print(value));
  for (Text& lane : lanes) lane = cast(kFloat32, lane);
  for (int64_t at = 0; at < std::ssize(lanes); at += kChannels) {
    const Text guard = s.mask ? fmt::format("if ({}) ", print(Expr(Shuffle{{s.mask}, {at}}))) : "";
    const Text xy = coordinates(s.buffer, once(start + at));
    line("{}{};", guard,
         write_texel(s.buffer, xy, joined({lanes.begin() + at, lanes.begin() + at + kChannels})));
  }
}

void GpuPrinter::allocate(const Buffer& buffer, FunctionRef<void()> body) {
  const auto count = const_int(buffer->shape[0]);
  if (!count)
    fail(ErrorKind::Unsupported, "{} is a thread's own, so its size must be constant, got {}", buffer->name,
         buffer->shape[0]);
  if (is_private(buffer)) {
    line("{} {}[{}];", type_name(buffer->dtype), name_of(buffer), std::max<int64_t>(*count, 1));
  } else {
    const int64_t bytes =
        round_up(std::max<int64_t>(*count, 1) * buffer->dtype.bytes(), format::kGpuVectorBytes);
    const bool is_first = shared_.empty() || phase_starts_.contains(buffer);
    const int64_t offset = round_up(is_first ? 0 : shared_.back().offset + shared_.back().bytes,
                                    std::max<int64_t>(buffer->alignment, 1));
    shared_.push_back({buffer, name_of(buffer), offset, bytes});
    result_.shared_bytes = std::max(result_.shared_bytes, offset + bytes);
  }
  body();
}

void GpuPrinter::share_out(const For& loop, const Text& extent) {
  const Text& name = define(loop.var);
  line("{} {} = {};", type_name(kIndex), name, cast(kIndex, position(loop.mode)));
  if (is_block_axis(loop.mode) && has_spare_blocks()) line("if ({} >= {}) return;", name, extent);
  print(loop.body);
}

void GpuPrinter::fail_with(const std::string& message, const std::vector<Text>& values) {
  const Text ticket = fmt::format("{} + {}u", name_of(ticket_), result_.messages.size());
  result_.messages.push_back(message);
  block(fmt::format("if ({} == 0u)", claim_status(name_of(status_), ticket)), [&] {
    for (size_t n = 0; n < std::min<size_t>(values.size(), format::kMaxCheckValues); ++n) {
      const size_t word = offsetof(format::GpuStatus, values) / kWordBytes + 2 * n;
      line("{}", write_bits(status_, std::to_string(word), cast(kUInt32, values[n])));
      line("{}", write_bits(status_, std::to_string(word + 1), cast(kUInt32, values[n] + " >> 16 >> 16")));
    }
  });
  if (stops_on_failure()) line("return;");
}

Text GpuPrinter::call(const Extern& e, bool is_used) {
  const auto is_vector = [](const Expr& value) { return value.dtype().is_vector(); };
  if (e.callee != ExternKind::C || is_vector(e) || std::ranges::any_of(e.args, is_vector))
    fail(ErrorKind::Unsupported,
         "a GPU's kernel calls only functions of its own language, with scalars; got {}", Expr(e));
  require(is_symbol(e.name), "{:?} cannot be the name of a function", e.name);
  if (e.name == "tw_subgroup_add") result_.needs.insert("subgroups");
  std::vector<Text> args;
  args.reserve(e.args.size());
  for (const Expr& arg : e.args) args.push_back(print(arg));
  const Text text = fmt::format("{}({})", e.name, joined(args));
  if (is_used) return keep(e.dtype, cast(e.dtype, text));
  line("{};", text);
  return {};
}

}  // namespace tw::codegen
