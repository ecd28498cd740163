// The spellings and layouts are those of NVIDIA's "Parallel Thread Execution ISA".
#include "codegen/source/cuda_instructions.h"

#include "ir/builders.h"
#include "ir/printer.h"
#include "lower/gpu/instructions.h"
#include "support/error.h"
#include "support/text.h"

namespace tw::codegen {
namespace {

using Text = std::string;

/// `pattern` for each number from `first` on, which stands for its `#`.
Text numbered(const Text& pattern, int64_t count, int64_t first = 0, std::string_view separator = ", ") {
  std::vector<Text> items;
  for (int64_t n = first; n < first + count; ++n) items.push_back(replaced(pattern, "#", std::to_string(n)));
  return joined(items, separator);
}

class Writer {
 public:
  explicit Writer(const Extern& call) : call_(call) {}

  CudaFunction write(Instruction instruction) const {
    switch (instruction) {
      case Instruction::Dot: return dot();
      case Instruction::AndOr:
        return function("int32", "int a, int b, int c",
                        R"(asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(a) : "r"(b), "r"(c)); return a;)",
                        "int");
      case Instruction::Shuffle:
        return function(to_string(call_.dtype), "$T x, int distance",
                        "return __shfl_xor_sync(0xffffffff, x, distance);",
                        call_.dtype == kFloat32 ? "float" : "int");
      case Instruction::LoadMatrices: return load_matrices();
      case Instruction::Mma: return mma();
      case Instruction::WgmmaStart:
        return function(std::to_string(sums()), "float* d", on_sums("wgmma.fence.sync.aligned;"));
      case Instruction::Wgmma: return wgmma();
      case Instruction::WgmmaWait:
        return function(
            fmt::format("{}_{}", sums(), number(1)), "float* d, int",
            on_sums(fmt::format("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned {};",
                                number(1))));
      case Instruction::StartCopy: return start_copy();
      case Instruction::AwaitEarlierKernel:
        // The next kernel starts as this one's blocks end. Any sooner, and its blocks would crowd onto the
        // units that happen to be free, which cost ResNet-50 in float32 a third of its speed.
        return function("once", "", R"(asm volatile("griddepcontrol.wait;" ::: "memory");)");
      case Instruction::StartBulkCopy: break;
      case Instruction::EndCopyGroup:
        return function("all", "", R"(asm volatile("cp.async.commit_group;" ::: "memory");)");
      case Instruction::AwaitCopies:
        return function(std::to_string(number(0)), "int",
                        fmt::format(R"(asm volatile("cp.async.wait_group {};" ::: "memory");)", number(0)));
    }
    TW_UNREACHABLE();
  }

 private:
  CudaFunction function(const Text& variant, const Text& parameters, const Text& body,
                        const Text& result = "void") const {
    const Text name = call_.name + "_" + variant;
    return {name,
            fmt::format("{} {}({}) {{\n  {}\n}}", result, name, replaced(parameters, "$T", result), body)};
  }

  int64_t constant(const Expr& value) const {
    require(const_int(value).has_value(), "{} needs a constant in place of {}", call_.name, value);
    return *const_int(value);
  }
  int64_t number(size_t position) const {
    return constant(position < call_.args.size() ? call_.args[position] : Expr());
  }

  const Address& address(size_t position) const {
    require(position < call_.args.size() && call_.args[position].as<Address>(),
            "{} needs an address as its argument {}", call_.name, position);
    return *call_.args[position].as<Address>();
  }

  int64_t sums() const { return constant(address(0).extent); }
  /// PTX's name for the type of an operand.
  Text kind(size_t position) const { return address(position).buffer->dtype == kFloat16 ? "f16" : "bf16"; }
  /// What a thread keeps such a value in.
  Text holder(size_t position) const { return kind(position) == "f16" ? "tw_half" : "float"; }

  /// Naming the sums keeps the compiler from moving their uses across the instruction.
  Text on_sums(const Text& code) const {
    return fmt::format(R"(asm volatile("{}" : {} :: "memory");)", code, numbered(R"("+f"(d[#]))", sums()));
  }

  CudaFunction dot() const {
    const auto sign = [&](size_t position) { return number(position) != 0 ? 's' : 'u'; };
    return function(
        {sign(3), sign(4)}, "uint a, uint b, int sum, int, int",
        fmt::format(R"(asm("dp4a.{}32.{}32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b)); return sum;)",
                    sign(3), sign(4)),
        "int");
  }

  CudaFunction load_matrices() const {
    return function(fmt::format("{}_{}", kind(0), number(2)), holder(0) + "* x, const void* row, int",
                    fmt::format(R"(uint r[4];
  asm volatile("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {{%0, %1, %2, %3}}, [%4];" : {} : "r"(tw_shared_address(row)) : "memory");
  {})",
                                number(2) != 0 ? ".trans" : "", numbered(R"("=r"(r[#]))", 4),
                                numbered("tw_unpack(x + 2 * #, r[#]);", 4, 0, " ")));
  }

  CudaFunction mma() const {
    return function(
        kind(1), fmt::format("float* d, const {0}* a, const {0}* b", holder(1)),
        fmt::format(
            R"(asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 {{{1}}}, {{{2}}}, {{%8, %9}}, {{{1}}};" : {3} : {4}, {5});)",
            kind(1), numbered("%#", 4), numbered("%#", 4, 4), numbered(R"("+f"(d[#]))", 4),
            numbered(R"("r"(tw_pack(a + 2 * #)))", 4), numbered(R"("r"(tw_pack(b + 2 * #)))", 2)));
  }

  /// A descriptor has an operand's address, the distance between its panels, that between its groups of eight
  /// rows, all in units of 16 bytes, and the kind of swizzle.
  CudaFunction wgmma() const {
    const int64_t count = sums();
    return function(fmt::format("{}_{}_{}{}", kind(1), count, number(3), number(4)),
                    "float* d, const void* a, const void* b, int, int, int panel",
                    fmt::format(R"(const uint64_t swizzled = 1ULL << 62 | 64ULL << 32;
  asm volatile("wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {{{2}}}, %{3}, %{4}, 1, 1, 1, {5}, {6};" : {7}
               : "l"(swizzled | 1 << 16 | tw_shared_address(a) >> 4 & 0x3fff),
                 "l"(swizzled | panel / 8 << 16 | tw_shared_address(b) >> 4 & 0x3fff) : "memory");)",
                                2 * count, kind(1), numbered("%#", count), count, count + 1, number(3),
                                number(4), numbered(R"("+f"(d[#]))", count)));
  }

  CudaFunction start_copy() const {
    require(address(1).buffer->scope == Scope::Global, "cp.async reads global memory, but {} is in {}",
            address(1).buffer->name, to_string(address(1).buffer->scope));
    const int64_t bytes = constant(address(0).extent) * address(0).buffer->dtype.bytes();
    return function(
        std::to_string(bytes), "void* to, const void* from, int bytes",
        fmt::format(
            R"(asm volatile("cp.async.{}.shared.global [%0], [%1], {}, %2;" :: "r"(tw_shared_address(to)), "l"(from), "r"(bytes) : "memory");)",
            bytes == 16 ? "cg" : "ca", bytes));
  }

  const Extern& call_;
};

}  // namespace

// A group has a barrier of a ring, which counts its bytes.
const std::string_view kBulkCopies = R"(#ifndef has_tw_bulk_copies
#define has_tw_bulk_copies
struct __align__(64) tw_tensor_map { uint64_t opaque[16]; };
struct tw_bulk_copies {
  uint ring, ended = 0, awaited = 0;
  __device__ __forceinline__ tw_bulk_copies(uchar* rings) : ring(tw_shared_address(rings) + 128 * (threadIdx.y + blockDim.y * threadIdx.z)) {
    if (threadIdx.x != 0) return;
    for (int n = 0; n < 16; ++n) asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(ring + 8 * n) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  __device__ __forceinline__ void start(void* to, const tw_tensor_map& from, int column, int row, int bytes) {
    asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;"
                 "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%2], [%3, {%4, %5}], [%0];"
                 :: "r"(ring + ended % 16 * 8), "r"(bytes), "r"(tw_shared_address(to)), "l"(&from), "r"(column), "r"(row) : "memory");
  }
  __device__ __forceinline__ void end_group() {
    if (threadIdx.x == 0) asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(ring + ended % 16 * 8) : "memory");
    ++ended;
  }
  __device__ __forceinline__ void await(uint under_way) {
    for (; awaited + under_way < ended; ++awaited) {
      for (uint done = threadIdx.x; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(ring + awaited % 16 * 8), "r"(awaited / 16 % 2) : "memory");
    }
  }
};
#endif

)";

CudaFunction cuda_function_for(const Extern& call) { return Writer(call).write(*as_instruction(call)); }

}  // namespace tw::codegen
