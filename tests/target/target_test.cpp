#include "target/target.h"

#include "runtime/cpu.h"
#include "support/refusal.h"
#include "target/host.h"

namespace tw::testing {
namespace {

Target x86(const std::string& options) { return parse_target("llvm -mtriple=x86_64-linux-gnu " + options); }

TEST(Target, ThisMachineHasJustWhatTheRuntimeFinds) {
  const Target target = parse_target("cpu");
  EXPECT_EQ(target, parse_target("llvm"));
  EXPECT_EQ(target, parse_target("llvm -mcpu=native"));
  for (const CpuFeature& feature : host_cpu().architecture->features) {
    EXPECT_EQ(target.has(feature.name), runtime::why_incompatible(target.triple, feature.name).empty())
        << feature.name;
    EXPECT_FALSE(mentions(runtime::why_incompatible(target.triple, feature.name), "unknown"));
  }
  EXPECT_GE(target.l1_bytes, 16 << 10);
  EXPECT_GT(target.l2_bytes, target.l1_bytes);
}

TEST(Target, LevelsOfX86HaveTheirVectors) {
  EXPECT_TRUE(x86("").features.empty());
  EXPECT_EQ(x86("-mcpu=x86-64-v2").features, (std::vector<std::string>{"sse3", "ssse3", "sse4.1", "sse4.2"}));
  EXPECT_EQ(x86("-mcpu=x86-64-v2").lanes(kFloat32), 4);
  EXPECT_FALSE(x86("-mcpu=x86-64-v2").has_fma);
  EXPECT_EQ(x86("-mcpu=x86-64-v3").lanes(kFloat32), 8);
  EXPECT_EQ(x86("-mcpu=x86-64-v3").vector_registers, 16);
  EXPECT_EQ(x86("-mcpu=x86-64-v4").lanes(kInt8), 64);
  EXPECT_EQ(x86("-mcpu=x86-64-v4").vector_registers, 32);
}

TEST(Target, RatesFollowTheWidthInUse) {
  EXPECT_EQ(x86("-mcpu=znver3").fma_per_cycle, 2);
  EXPECT_EQ(x86("-mcpu=znver4").fma_per_cycle, 1);
  EXPECT_EQ(x86("-mcpu=znver4 -mattr=-avx512f").fma_per_cycle, 2);
  EXPECT_EQ(x86("-mcpu=sapphirerapids").fma_per_cycle, 2);
}

TEST(Target, FeaturesBringWhatTheyImplyAndTakeWhatNeedsThem) {
  EXPECT_EQ(x86("-mattr=+fma").features,
            (std::vector<std::string>{"sse3", "ssse3", "sse4.1", "sse4.2", "avx", "fma"}));
  const Target masked = x86("-mcpu=znver4 -mattr=-fma");
  EXPECT_TRUE(masked.has("avx2"));
  EXPECT_FALSE(masked.has("avx512vl"));
  EXPECT_EQ(masked.vector_bits, 256);
}

TEST(Target, AArch64IsDescribed) {
  const Target phone = parse_target("llvm -mtriple=arm64-linux-android -mattr=+neon,+v8.2a,+dotprod");
  EXPECT_EQ(phone.triple, "aarch64-unknown-linux-android");
  EXPECT_EQ(phone.features, std::vector<std::string>{"dotprod"});
  EXPECT_EQ(phone.vector_registers, 32);
  EXPECT_TRUE(phone.has_fma);
}

TEST(Target, CaseAndSpacingDoNotMatter) {
  EXPECT_EQ(parse_target("  LLVM\t--mtriple=AMD64  -MCPU=Haswell -mattr=AVX512F, "),
            x86("-mcpu=haswell -mattr=+avx512f"));
  EXPECT_EQ(parse_target("StackVM").kind, TargetKind::Interp);
}

TEST(Target, TextReadsBack) {
  for (const Target& target : {parse_target("interp"), x86(""), x86("-mcpu=znver4 -mattr=-avx512bw,+avxvnni"),
                               parse_target("llvm -mtriple=aarch64 -mcpu=cortex-x2 -mattr=-i8mm")}) {
    EXPECT_EQ(parse_target(to_string(target)), target) << to_string(target);
  }
  EXPECT_EQ(parse_target(to_string(parse_target("cpu"))).features, parse_target("cpu").features);
}

TEST(Target, MistakesListTheChoices) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "the targets are cpu"},
      {"gpu\x1b", "\"gpu\\x1b\""},
      {"interp -mcpu=x", "takes no options"},
      {"llvm -march=x", "the options are -mtriple="},
      {"llvm =", "unknown target option"},
      {"llvm -mcpu", "needs a value"},
      {"llvm -mcpu=a -mcpu=b", "given twice"},
      {"llvm -mtriple=-", "the triples are"},
      {"llvm -mtriple=riscv64-linux-gnu", "the triples are"},
      {"llvm -mtriple=x86_64-apple-darwin", "the triples are"},
      {"llvm -mtriple=x86_64 -mcpu=zen9", "znver4"},
      {"llvm -mtriple=aarch64 -mattr=+avx2", "dotprod"},
      {"hexagon -vtcm-capacity=100", "a multiple of 128 bytes"},
      {"vulkan -num_units=0", "takes a number from 1"},
      {"llvm -mtriple=x86_64 -mattr=-sse2", "cannot be turned off"},
  };
  for (const auto& mistake : cases)
    EXPECT_TRUE(mentions(refusal([&] { parse_target(mistake.first); }), mistake.second));
}

TEST(Target, AMisspeltNameGetsASuggestion) {
  const std::pair<const char*, const char*> cases[] = {
      {"llvm -mtriple=x86_64 -mcpu=skylaek", "skylake"},
      {"llvm -mtriple=x86_64 -mcpu=zenver4", "znver4"},
      {"llvm -mtriple=aarch64 -mcpu=cortexa76", "cortex-a76"},
      {"llvm -mtriple=x86_64 -mattr=+avx-512f", "avx512f"},
      {"llvm -mtriple=arch64-linux-gnu", "aarch64-linux-gnu"},
      {"llvm -mpcu=haswell", "-mcpu"},
      {"hexagon -mcpu=hexagon73", "hexagonv73"},
      {"hexagon -vtcm_capacity=128", "-vtcm-capacity"},
      {"cuda -arch=sm90", "sm_90"},
      {"opencl -max_num_thread=64", "-max_num_threads"},
  };
  for (const auto& mistake : cases)
    EXPECT_TRUE(mentions(refusal([&] { parse_target(mistake.first); }),
                         fmt::format("(did you mean '{}'?)", mistake.second)));
  EXPECT_FALSE(mentions(refusal([] { x86("-mcpu=pentium"); }), "did you mean"));
}

}  // namespace

}  // namespace tw::testing
