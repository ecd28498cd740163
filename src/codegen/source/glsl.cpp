#include <algorithm>
#include <bit>

#include "codegen/source/glsl_math.h"
#include "codegen/source/gpu_printer.h"
#include "ir/builders.h"

namespace tw {
namespace codegen {
namespace {

using format::GpuParameter;

constexpr std::string_view kPrelude = R"(#define TW_FUNCTION
#define TW_INFINITY uintBitsToFloat(0x7f800000u)
#define TW_NAN uintBitsToFloat(0x7fc00000u)
#define tw_bits floatBitsToUint
#define tw_float uintBitsToFloat
#define tw_bits64 doubleBitsToUint64
#define tw_float64 uint64BitsToDouble
#define tw_popcount(x) uint(bitCount(x))
#define tw_clz(x) uint(31 - findMSB(x))
#define tw_texel vec4
#define tw_channel(texel, channel) (texel)[channel]
#define tw_subgroup_add subgroupAdd
#define tw_subgroup() gl_SubgroupID
#define tw_subgroups() gl_NumSubgroups
#define tw_leads_subgroup subgroupElect
)";

constexpr std::string_view kNativeHalf = R"(#define tw_half float16_t
#define tw_from_half(bits) unpackFloat2x16(bits).x
#define tw_to_half(value) packFloat2x16(f16vec2(value, 0.0))
#define tw_round_half(x) float16_t(x)

)";

constexpr std::string_view kStoredHalf = R"(#define tw_half float
#define tw_from_half(bits) unpackHalf2x16(bits).x
#define tw_to_half(x) packHalf2x16(vec2(x, 0.0))
#define tw_round_half(x) tw_from_half(tw_to_half(x))

)";

/// GLSL has no pointers, and narrower storage than words only by extensions that many phones lack. So a
/// buffer is an array of words, or of vectors of as many as its widest access moves, and a narrower element
/// is written by atomics.
class GlslPrinter final : public GpuPrinter {
 public:
  explicit GlslPrinter(bool has_half) : has_half_(has_half) {}

 private:
  Text double_suffix() const override { return "lf"; }
  Text unroll_hint() const override { return "[[unroll]]\n"; }
  std::span<const GpuHelper> own_helpers() const override { return glsl_math(); }

  Text library(std::string_view name, DataType type, const Text& args) override {
    if (name == "divide") return use(name, type, args);
    if (name == "sin" || name == "cos")
      return use(fmt::format("sine{}", type.bits), type, args + (name == "sin" ? ", 0" : ", 1"));
    const Text own = fmt::format("{}{}", name, type.bits);
    if (std::ranges::count(glsl_math(), own, &GpuHelper::name) > 0) return use(own, type, args);
    return fmt::format("{}({})", name == "fabs" ? "abs" : name == "rint" ? "roundEven" : name, args);
  }

  using GpuPrinter::apply;
  /// NVIDIA's driver gets (a / b & 1) * c wrong in 64 bits, unless the bit is taken by this function.
  Text apply(BinaryOp op, DataType type, const Text& a, const Text& b) override {
    const Text one = op == BinaryOp::And && computed(type).bits == 64 ? constant(make_int(type, 1)) : "";
    if (a != one && b != one) return GpuPrinter::apply(op, type, a, b);
    return cast(type, fmt::format("bitfieldExtract(uint({}), 0, 1)", a == one ? b : a));
  }

  /// Mesa 22 finds 0 <= int64_t(x) true of a negative x, so the sign is extended by shifts.
  Text convert(DataType type, DataType to, const Text& value) override {
    if (computed(type) != kInt32 || computed(to) != kInt64) return GpuPrinter::convert(type, to, value);
    return fmt::format("(int64_t(uint64_t(uint({})) << 32) >> 32)", value);
  }

  Text position(LoopMode axis) const override {
    return is_block_axis(axis) ? "gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x"
                               : fmt::format("gl_LocalInvocationID.{}", to_string(axis).back());
  }

  bool has_spare_blocks() const override { return true; }
  Text lane_subscript() const override { return fmt::format("int({})", kLane); }

  void barrier(ScopeRank rank) override {
    line("{}barrier();", rank == ScopeRank::Global ? "memoryBarrierBuffer(); " : "");
  }

  Text vector_type(const Buffer& buffer) const {
    return widest_access(buffer) == 1 ? "uint" : fmt::format("uvec{}", widest_access(buffer));
  }

  Text word_at(const Buffer& buffer, const Text& number) const {
    const int64_t width = widest_access(buffer);
    if (width == 1) return fmt::format("{}[{}]", name_of(buffer), number);
    return fmt::format("{0}[{1} >> {2}][{1} & {3}]", name_of(buffer), number,
                       std::countr_zero<uint64_t>(width), width - 1);
  }

  /// The number of the word that an element starts in, plus `more`.
  static Text word_of(const Buffer& buffer, const Text& index, int64_t more = 0) {
    const int bits = buffer->dtype.bits;
    const char* scale = bits == 8 ? " >> 2" : bits == 16 ? " >> 1" : bits == 64 ? " << 1" : "";
    const Text first = fmt::format("int({}{})", index, scale);
    return more == 0 ? first : fmt::format("({} + {})", first, more);
  }

  static Text shift_of(const Buffer& buffer, const Text& index) {
    return fmt::format("(int({}) & {}) * {}", index, 32 / buffer->dtype.bits - 1, buffer->dtype.bits);
  }

  Text read_bits(const Buffer& buffer, const Text& index) override {
    const int bits = buffer->dtype.bits;
    const Text word = word_at(buffer, word_of(buffer, index));
    if (bits == 64) return regroup({word, word_at(buffer, word_of(buffer, index, 1))}, 32, 64)[0];
    return bits == 32 ? word
                      : fmt::format("bitfieldExtract({}, {}, {})", word, shift_of(buffer, index), bits);
  }

  Text write_bits(const Buffer& buffer, const Text& index, const Text& value) override {
    const int bits = buffer->dtype.bits;
    if (bits == 32) return fmt::format("{} = {};", word_at(buffer, word_of(buffer, index)), value);
    const Text start = fmt::format("{{ {} at = {}; {} bits = {};", type_name(kIndex), index,
                                   bits == 64 ? "uint64_t" : "uint", value);
    const Text word = word_at(buffer, word_of(buffer, "at"));
    if (bits == 64)
      return fmt::format("{} {} = uint(bits); {} = uint(bits >> 32); }}", start, word,
                         word_at(buffer, word_of(buffer, "at", 1)));
    return fmt::format("{0} atomicAnd({1}, ~({2}u << {3})); atomicOr({1}, bits << {3}); }}", start, word,
                       (1 << bits) - 1, shift_of(buffer, "at"));
  }

  Text vector_at(const Buffer& buffer, const Text& index) const {
    return fmt::format("{}[{} >> {}]", name_of(buffer), word_of(buffer, index),
                       std::countr_zero<uint64_t>(widest_access(buffer)));
  }

  std::vector<Text> read_words(const Buffer& buffer, const Text& index, int64_t count) override {
    const bool is_whole = count > 1 && count == widest_access(buffer);
    const Text name = temporary();
    if (is_whole) line("{} {} = {};", vector_type(buffer), name, vector_at(buffer, index));
    std::vector<Text> words;
    for (int64_t n = 0; n < count; ++n)
      words.push_back(is_whole ? fmt::format("{}[{}]", name, n)
                               : keep(kUInt32, word_at(buffer, word_of(buffer, index, n))));
    return words;
  }

  void write_words(const Buffer& buffer, const Text& index, const std::vector<Text>& words) override {
    if (std::ssize(words) == widest_access(buffer))
      return line("{} = {}({});", vector_at(buffer, index), vector_type(buffer), joined(words));
    for (int64_t n = 0; n < std::ssize(words); ++n)
      line("{} = {};", word_at(buffer, word_of(buffer, index, n)), words[n]);
  }

  Text read_texel(const Buffer& image, const Text& xy) override {
    return fmt::format("texelFetch({}, ivec2({}), 0)", name_of(image), xy);
  }
  Text write_texel(const Buffer& image, const Text& xy, const Text& channels) override {
    return fmt::format("imageStore({}, ivec2({}), vec4({}))", name_of(image), xy, channels);
  }
  Text image_width(const Buffer& image) override {
    return is_written(image) ? fmt::format("imageSize({}).x", name_of(image))
                             : fmt::format("textureSize({}, 0).x", name_of(image));
  }

  Text claim_status(const Text& status, const Text& ticket) override {
    return fmt::format("atomicCompSwap({}[0], 0u, {})", status, ticket);
  }

  Text declare_parameters() const {
    Text memory;
    Text scalars;
    size_t bindings = 0;
    size_t pushed = 0;
    for (const auto& [buffer, name, record, type] : parameters_) {
      if (!buffer) {
        scalars += fmt::format("  layout(offset = {}) {} {};\n", 8 * pushed++, type, name);
      } else if (record.kind != GpuParameter::Image) {
        const char* access = !record.is_written    ? "restrict readonly"
                             : has_global_barrier_ ? "coherent"
                                                   : "restrict";
        memory += fmt::format("layout(std430, binding = {0}) {1} buffer {2}block {{ {3} {2}[]; }};\n",
                              bindings++, access, name, vector_type(buffer));
      } else if (record.is_written) {
        memory += fmt::format("layout(rgba{}f, binding = {}) restrict writeonly uniform image2D {};\n",
                              buffer->dtype.bits, bindings++, name);
      } else {
        memory += fmt::format("layout(binding = {}) uniform texture2D {};\n", bindings++, name);
      }
    }
    if (pushed > format::kMaxVulkanScalars)
      fail(ErrorKind::Unsupported, "a kernel for Vulkan takes at most {} sizes and scalars, got {}",
           format::kMaxVulkanScalars, pushed);
    return scalars.empty()
               ? memory
               : fmt::format("{}layout(push_constant) uniform Scalars {{\n{}}};\n", memory, scalars);
  }

  Text assemble(const Text& name, const Text& body) override {
    const bool is_native =
        has_half_ && std::ranges::any_of(std::array{"tw_half", "_half("},
                                         [&](const char* use) { return body.find(use) != Text::npos; });
    if (is_native) result_.needs.insert("fp16");
    Text text = fmt::format(
        "#version 450\n// {}, generated by Tilewright.\n#extension GL_EXT_control_flow_attributes : "
        "require\n",
        name);
    for (const auto& [feature, extension] : {std::pair("int64", "EXT_shader_explicit_arithmetic_types_int64"),
                                             {"fp16", "EXT_shader_explicit_arithmetic_types_float16"},
                                             {"images", "EXT_samplerless_texture_functions"},
                                             {"subgroups", "KHR_shader_subgroup_arithmetic"}}) {
      if (result_.needs.contains(feature)) text += fmt::format("#extension GL_{} : require\n", extension);
    }
    const auto [x, y, z] = result_.threads;
    text +=
        fmt::format("{}{}{}layout(local_size_x = {}, local_size_y = {}, local_size_z = {}) in;\n{}", kPrelude,
                    is_native ? kNativeHalf : kStoredHalf, definitions_, x, y, z, declare_parameters());
    for (const auto& [buffer, own, offset, bytes] : shared_)
      text += fmt::format("shared {} {}[{}];\n", vector_type(buffer), own, bytes / 4 / widest_access(buffer));
    return fmt::format("{}\nvoid main() {{\n{}}}\n\n", text, body);
  }

  bool has_half_;
};

}  // namespace
}  // namespace codegen

GpuSource print_glsl(const PrimFunc& kernel, const Target& target) {
  return codegen::GlslPrinter(target.has("fp16")).print_kernel(kernel);
}

}  // namespace tw
