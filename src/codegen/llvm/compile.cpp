#include "codegen/llvm/compile.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>

#include <memory>
#include <mutex>

#include "codegen/llvm/byte_tiles.h"
#include "codegen/llvm/hvx.h"
#include "codegen/llvm/lock.h"
#include "codegen/llvm/shuffles.h"
#include "codegen/llvm/statements.h"
#include "codegen/llvm/transposes.h"
#include "codegen/lowered.h"
#include "lower/dsp/passes.h"
#include "runtime/hexagon/twin.h"
#include "support/error.h"
#include "target/hexagon.h"
#include "tilewright/abi.h"

static_assert(LLVM_VERSION_MAJOR >= 19 && LLVM_VERSION_MAJOR <= 22, "Tilewright needs LLVM 19 to 22");

namespace tw {
namespace {

/// Lowering has already unrolled and vectorised. What is left is to put local buffers in registers, to share
/// what is computed twice, and to take out of each loop what does not change in it.
constexpr const char* kPasses =
    "function(sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,loop-mssa(licm),early-cse<"
    "memssa>,simplifycfg)";

/// People leave inner loops serial, and count on the back end to unroll and vectorise them. These passes give
/// the speed of `default<O2>` on such kernels, for half of its extra time.
constexpr const char* kPassesForLoops =
    "function(sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop-mssa(licm,loop-rotate,simple-loop-unswitch),loop(indvars,loop-unroll-full),"
    "sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,loop-mssa(licm),"
    "loop-vectorize,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,"
    "slp-vectorizer,loop-mssa(licm),early-cse<memssa>,simplifycfg)";

template <auto kDispose>
struct Disposer {
  void operator()(auto* object) const { kDispose(object); }
};
template <class Ref, auto kDispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Ref>, Disposer<kDispose>>;
using Machine = Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine>;

std::string take_message(char* text) {
  const Owned<char*, LLVMDisposeMessage> owner(text);
  return text ? text : "";
}

/// Thrown through LLVM, which does not clean up. What it was working on can no longer be touched.
struct Abandoned {
  std::string reason;
};

void initialise_llvm() {
#define TW_INITIALISE(Name)           \
  LLVMInitialize##Name##TargetInfo(); \
  LLVMInitialize##Name##Target();     \
  LLVMInitialize##Name##TargetMC();   \
  LLVMInitialize##Name##AsmParser();  \
  LLVMInitialize##Name##AsmPrinter();
  TW_INITIALISE(X86)
  TW_INITIALISE(AArch64)
  TW_INITIALISE(Hexagon)
  LLVMInitializeHexagonDisassembler();
#undef TW_INITIALISE
  set_llvm_options();
  // LLVM would end the process, as it does on an intrinsic that the CPU lacks.
  LLVMInstallFatalErrorHandler([](const char* reason) { throw Abandoned{reason}; });
}

/// The CPU is always the baseline, so that only the listed features allow instructions.
Machine machine_for(const Target& target) {
  static std::once_flag initialised;
  std::call_once(initialised, initialise_llvm);
  LLVMTargetRef back_end = nullptr;
  char* error = nullptr;
  if (LLVMGetTargetFromTriple(target.triple.c_str(), &back_end, &error)) {
    fail(ErrorKind::Unsupported, "LLVM cannot compile for {:?}: {}", target.triple, take_message(error));
  }
  std::string features;
  for (const std::string& feature : target.features) features += (features.empty() ? "+" : ",+") + feature;
  std::string cpu = target.is_x86() ? "x86-64" : "generic";
  if (target.is_hexagon()) {
    if (llvm_version() < llvm_needed_for(target))
      fail(ErrorKind::Unsupported, "{} needs a Tilewright that is built with LLVM {} or later", target.cpu,
           llvm_needed_for(target));
    cpu = target.cpu;
    features += ",+hvx-qfloat,-small-data";  // Floats need its registers, even where only models compute.
  }
  return Machine(LLVMCreateTargetMachine(back_end, target.triple.c_str(), cpu.c_str(), features.c_str(),
                                         LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelDefault));
}

/// A unit as an LLVM module.
class Compilation {
 public:
  /// With `is_twin`, HVX floating point is modelled.
  Compilation(const Target& target, bool is_twin)
      : builder_(target), machine_(machine_for(target)), is_twin_(is_twin) {
    LLVMContextSetDiagnosticHandler(builder_.context(), note_diagnostic, &errors_);
    retarget(builder_.module());
  }

  std::string run(const Unit& unit, Output output) {
    for (const std::string& source : unit.llvm_imports) link_in(source);
    if (!unit.data.empty()) add_data(unit.data_symbol, unit.data);
    for (PrimFunc func : unit.functions) {
      codegen::require_lowered(func);
      func.body = codegen::use_byte_tiles(func.body, builder_.target());
      func.body = codegen::use_transposes(func.body, builder_.target());
      func.body = codegen::use_shuffles(func.body, builder_.target());
      codegen::emit_function(builder_, func);
    }
    verify(builder_.module(), unit.reaches_outside() ? ErrorKind::Value : ErrorKind::Internal);
    if (!unit.llvm_imports.empty()) run_passes("cgscc(inline)");
    run_passes(unit.is_hand_written ? kPassesForLoops : kPasses);
    if (builder_.target().is_hexagon()) lower_for_hvx();
    if (output == Output::LlvmIr) return text();
    std::string code = machine_code(output == Output::Object ? LLVMObjectFile : LLVMAssemblyFile);
    require(errors_.empty(), "LLVM could not generate code: {}", errors_);
    return code;
  }

  bool has_hvx_floats() const { return has_hvx_floats_; }

 private:
  void lower_for_hvx() {
    codegen::lower_float_bits(builder_);
    codegen::lower_to_qfloat(builder_);
    codegen::lower_short_casts(builder_);
    if (is_twin_ || !builder_.target().has("hvx-qfloat")) codegen::use_float_models(builder_);
    verify(builder_.module(), ErrorKind::Internal);
    // Not instcombine, which would find the floats again.
    run_passes("function(early-cse,adce,loop-mssa(licm),sink,infer-alignment)");
    codegen::share_vector_addresses(builder_);
    has_hvx_floats_ = codegen::calls_hvx_floats(builder_);
    if (!has_hvx_floats_) return;
    LLVMValueRef marker = builder_.text("").ref();
    LLVMSetValueName2(marker, hexagon::kFloatMarker, std::strlen(hexagon::kFloatMarker));
    LLVMSetLinkage(marker, LLVMWeakAnyLinkage);
    LLVMSetUnnamedAddress(marker, LLVMNoUnnamedAddr);
  }

  static void note_diagnostic(LLVMDiagnosticInfoRef info, void* errors) {
    if (LLVMGetDiagInfoSeverity(info) == LLVMDSError)
      *static_cast<std::string*>(errors) += take_message(LLVMGetDiagInfoDescription(info));
  }

  static void verify(LLVMModuleRef module, ErrorKind blame) {
    char* message = nullptr;
    const bool is_broken = LLVMVerifyModule(module, LLVMReturnStatusAction, &message);
    const std::string faults = take_message(message);
    if (is_broken) fail(blame, "the LLVM IR is invalid: {}", faults);
  }

  void retarget(LLVMModuleRef module) const {
    const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(LLVMCreateTargetDataLayout(machine_.get()));
    LLVMSetModuleDataLayout(module, layout.get());
    LLVMSetTarget(module, builder_.target().triple.c_str());
  }

  /// The context owns the module until it is linked.
  void link_in(const std::string& source) {
    LLVMModuleRef module = nullptr;
    char* error = nullptr;
    LLVMMemoryBufferRef buffer =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(source.data(), source.size(), "import");
    if (LLVMParseIRInContext(builder_.context(), buffer, &module, &error))
      fail(ErrorKind::Value, "the imported code is not valid LLVM IR: {}", take_message(error));
    verify(module, ErrorKind::Value);
    retarget(module);
    if (LLVMLinkModules2(builder_.module(), module))
      fail(ErrorKind::Value, "the code of pragma_import_llvm cannot be linked: {}", errors_);
  }

  void add_data(const std::string& symbol, const std::string& bytes) {
    LLVMValueRef global = builder_.text(bytes).ref();
    LLVMSetValueName2(global, symbol.data(), symbol.size());
    LLVMSetLinkage(global, LLVMExternalLinkage);
    LLVMSetUnnamedAddress(global, LLVMNoUnnamedAddr);
    LLVMSetAlignment(global, TW_ALIGNMENT);
  }

  std::string text() const { return take_message(LLVMPrintModuleToString(builder_.module())); }

  std::string machine_code(LLVMCodeGenFileType kind) const {
    char* error = nullptr;
    LLVMMemoryBufferRef buffer = nullptr;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), builder_.module(), kind, &error, &buffer)) {
      fail(ErrorKind::Internal, "LLVM could not generate code: {}", take_message(error));
    }
    const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> owner(buffer);
    return {LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
  }

  void run_passes(const char* passes) {
    const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(
        LLVMCreatePassBuilderOptions());
    if (LLVMErrorRef error = LLVMRunPasses(builder_.module(), passes, machine_.get(), options.get())) {
      const Owned<char*, LLVMDisposeErrorMessage> message(LLVMGetErrorMessage(error));
      fail(ErrorKind::Internal, "LLVM could not optimise: {}", std::string_view(message.get()));
    }
  }

  codegen::Builder builder_;
  Machine machine_;
  std::string errors_;
  bool is_twin_;
  bool has_hvx_floats_ = false;
};

struct Code {
  std::string bytes;
  bool has_hvx_floats;
};

Code compile_once(const Unit& unit, const Target& target, Output output, bool is_twin) {
  auto compilation = std::make_unique<Compilation>(target, is_twin);
  try {
    Code code{compilation->run(unit, output), compilation->has_hvx_floats()};
    // Code with no marker may reach QEMU.
    if (target.is_hexagon() && output == Output::Object && !code.has_hvx_floats &&
        codegen::holds_hvx_floats(code.bytes, target))
      fail(ErrorKind::Unsupported, "LLVM chose HVX floating point for an operation that has no model");
    return code;
  } catch (const Abandoned& abandoned) {
    [[maybe_unused]] const Compilation* unusable = compilation.release();
    fail(unit.reaches_outside() ? ErrorKind::Unsupported : ErrorKind::Internal,
         "LLVM cannot compile this for {}: {}", to_string(target), abandoned.reason);
  }
}

}  // namespace

std::string compile_with_llvm(const Unit& unit, const Target& target, Output output) {
  require(target.kind == TargetKind::Llvm, "the target {} has no machine code", to_string(target));
  const std::shared_lock lock(llvm_lock());
  Code code = compile_once(unit, target, output, false);
  if (!target.is_hexagon() || output != Output::Object) return std::move(code.bytes);

  Unit twin = unit;
  bool differs = code.has_hvx_floats;
  for (PrimFunc& func : twin.functions) {
    if (!starts_dma(func.body)) continue;
    func.body = check_dma_reads(func.body);
    differs = true;
  }
  return differs ? hexagon::with_twin(std::move(code.bytes), compile_once(twin, target, output, true).bytes)
                 : std::move(code.bytes);
}

void set_llvm_options() {
  // That pass realigns HVX accesses on its own, which costs registers that the schedule has given away.
  const char* options[] = {"tilewright", "-hexagon-vector-combine=false"};
  LLVMParseCommandLineOptions(2, options, nullptr);
}

unsigned llvm_version() {
  unsigned major = 0;
  LLVMGetVersion(&major, nullptr, nullptr);
  return major;
}

}  // namespace tw
