#include "target/cpus.h"

namespace tw {
namespace {

constexpr CpuFeature kX86Features[] = {
    {"sse3", ""},
    {"ssse3", "sse3"},
    {"sse4.1", "ssse3"},
    {"sse4.2", "sse4.1"},
    {"avx", "sse4.2"},
    {"f16c", "avx"},
    {"fma", "avx"},
    {"avx2", "avx"},
    {"bmi", ""},
    {"bmi2", ""},
    {"avxvnni", "avx2"},
    {"avx512f", "avx2 fma f16c"},
    {"avx512dq", "avx512f"},
    {"avx512bw", "avx512f"},
    {"avx512vl", "avx512f"},
    {"avx512vbmi", "avx512bw"},
    {"avx512vnni", "avx512f"},
    {"avx512bf16", "avx512bw"},
    {"avx512fp16", "avx512bw avx512dq avx512vl"},
};

#define TW_V3 "avx2 fma f16c bmi bmi2"
#define TW_V4 TW_V3 " avx512dq avx512bw avx512vl"
#define TW_VNNI TW_V4 " avx512vbmi avx512vnni"

// clang-format off
constexpr CpuModel kX86Cpus[] = {
    // names                                       features                      bits fma load L1   L2  streams
    {"x86-64 generic",                             "",                            128, 1, 2,   32,  256},
    {"core2",                                      "ssse3",                       128, 1, 1,   32, 1024},
    {"x86-64-v2 nehalem corei7 westmere",          "sse4.2",                      128, 1, 2,   32,  256},
    {"silvermont goldmont goldmont-plus tremont",  "sse4.2",                      128, 0.5, 1, 24,  512},
    {"sandybridge corei7-avx",                     "avx",                         256, 1, 1,   32,  256},
    {"ivybridge core-avx-i",                       "f16c",                        256, 1, 1,   32,  256},
    {"x86-64-v3 haswell core-avx2 broadwell skylake", TW_V3,                      256, 2, 2,   32,  256},
    {"alderlake raptorlake meteorlake arrowlake lunarlake", TW_V3 " avxvnni",     256, 2, 3,   48, 1280},
    {"gracemont sierraforest",                     TW_V3 " avxvnni",              128, 2, 2,   32,  512},
    {"x86-64-v4 skylake-avx512 skx",               TW_V4,                         512, 2, 2,   32, 1024},
    {"cascadelake",                                TW_V4 " avx512vnni",           512, 2, 2,   32, 1024},
    {"cooperlake",                                 TW_V4 " avx512vnni avx512bf16", 512, 2, 2,  32, 1024},
    {"icelake-client tigerlake rocketlake",        TW_VNNI,                       256, 2, 2,   48,  512},
    {"icelake-server",                             TW_VNNI,                       512, 2, 2,   48, 1280},
    {"sapphirerapids emeraldrapids graniterapids", TW_VNNI " avxvnni avx512bf16 avx512fp16", 512, 2, 2, 48, 2048},
    {"znver1",                                     TW_V3,                         128, 2, 2,   32,  512, true},
    {"znver2 znver3",                              TW_V3,                         256, 2, 2,   32,  512, true},
    {"znver4",                                     TW_VNNI " avx512bf16",         256, 2, 2,   32, 1024, true},
    {"znver5",                                     TW_VNNI " avx512bf16 avxvnni", 512, 2, 2,   48, 1024, true},
};

constexpr CpuModel kAArch64Cpus[] = {
    {"generic",                                    "",                            128, 2, 2,   32,  256},
    {"cortex-a35 cortex-a53",                      "",                             64, 2, 1,   32,  128},
    {"cortex-a57 cortex-a72 cortex-a73",           "",                             64, 2, 2,   32,  256},
    {"cortex-a55 cortex-a75",                      "fullfp16 dotprod",             64, 2, 2,   32,  128},
    {"cortex-a76 cortex-a77 cortex-a78",           "fullfp16 dotprod",            128, 2, 2,   64,  256},
    {"neoverse-n1",                                "fullfp16 dotprod",            128, 2, 2,   64, 1024},
    {"cortex-x1 apple-m1",                         "fullfp16 dotprod",            128, 4, 3,   64, 1024},
    {"cortex-a510 cortex-a520",                    "fp16fml dotprod i8mm bf16",   128, 1, 2,   32,  128},
    {"cortex-a710 cortex-a715 cortex-a720 neoverse-n2", "fp16fml dotprod i8mm bf16", 128, 2, 3, 64, 512},
    {"cortex-x2 cortex-x3 cortex-x4 neoverse-v1 neoverse-v2 apple-m2 apple-m3", "fp16fml dotprod i8mm bf16", 128, 4, 3, 64, 1024},
};
// clang-format on

constexpr CpuFeature kAArch64Features[] = {
    {"fullfp16", ""}, {"fp16fml", "fullfp16"}, {"dotprod", ""}, {"i8mm", "dotprod"}, {"bf16", ""},
};

constexpr CpuFeature kAArch64Versions[] = {
    {"v8.4a", "dotprod"},        {"v8.5a", "v8.4a"},     {"v8.6a", "i8mm bf16"}, {"v8.7a", "v8.6a"},
    {"v9a", "fullfp16 dotprod"}, {"v9.1a", "v9a v8.6a"}, {"v9.2a", "v9.1a"},
};

}  // namespace

constexpr Architecture kX86 = {
    "x86_64 amd64",
    "sse sse2",
    "popcnt lzcnt movbe cx16 adx aes sse4a fma4 gfni evex512 avx512cd avx512ifma avx512vbmi2 avx512bitalg "
    "avx512vpopcntdq",
    kX86Features,
    kX86Cpus,
};

constexpr Architecture kAArch64 = {
    "aarch64 arm64",  "neon fp-armv8", "v8a v8.1a v8.2a v8.3a crc crypto lse rdm sve sve2",
    kAArch64Features, kAArch64Cpus,    kAArch64Versions,
};

}  // namespace tw
