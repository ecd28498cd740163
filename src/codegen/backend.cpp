#include "codegen/backend.h"

#include <algorithm>

#include "codegen/files.h"
#include "codegen/gpu/compile.h"
#include "codegen/link.h"
#include "codegen/llvm/compile.h"
#include "codegen/source/c.h"
#include "codegen/system_compiler.h"
#include "interp/stub.h"
#include "ir/verify.h"
#include "ir/visit.h"
#include "lower/gpu/instructions.h"
#include "lower/gpu/lower.h"
#include "lower/lower.h"
#include "support/error.h"
#include "support/text.h"

namespace tw {
namespace {

void add_imports(Unit& unit, const Annotations& annotations) {
  for (const auto& [key, values, is_list] : annotations) {
    const bool is_llvm = key == "pragma_import_llvm";
    if (!is_llvm && key != "pragma_import_c") continue;
    for (const Expr& value : values) {
      require(value.as<StringImm>() != nullptr, "{} takes code as text", key);
      std::string code = value.as<StringImm>()->value;
      if (is_llvm && code.find('\n') == std::string::npos && (code.ends_with(".ll") || code.ends_with(".bc")))
        code = read_file(code);
      std::vector<std::string>& imports = is_llvm ? unit.llvm_imports : unit.c_imports;
      if (!std::ranges::count(imports, code)) imports.push_back(std::move(code));
    }
  }
}

/// A GPU's schedules may be interpreted, which checks them where there is no GPU.
bool is_interpreted(const Target& target) {
  return target.kind == TargetKind::Interp || target.has("interpreted");
}
bool runs_on_gpu(const Target& target) { return target.is_gpu() && !is_interpreted(target); }

/// The machine that runs the target's code: for `c` and the interpreter's stubs, any like this one.
Target machine_of(const Target& target) {
  return target.kind == TargetKind::Llvm || runs_on_gpu(target) ? target : host_baseline();
}

std::string generate_own(const Unit& unit, const Target& target, Output output) {
  if (runs_on_gpu(target)) return compile_for_gpu(unit, target, output);
  if (output == Output::CSource) return print_c(unit);
  if (target.kind != TargetKind::C) return compile_with_llvm(unit, machine_of(target), output);
  if (output == Output::LlvmIr || !unit.llvm_imports.empty())
    fail(ErrorKind::Unsupported, "the target c neither takes nor gives LLVM IR; use the target llvm");
  return run_system_compiler(print_c(unit), output);
}

}  // namespace

bool Unit::reaches_outside() const {
  const auto calls_out = [](const Expr& e) {
    const auto* call = as_instruction(e) ? nullptr : e.as<Extern>();
    return call && (call->callee == ExternKind::C || call->callee == ExternKind::Llvm);
  };
  return !llvm_imports.empty() || !c_imports.empty() ||
         std::ranges::any_of(functions, [&](const PrimFunc& func) { return any_expr(func.body, calls_out); });
}

void Unit::append(Unit other) {
  functions.insert(functions.end(), other.functions.begin(), other.functions.end());
  for (const auto list : {&Unit::llvm_imports, &Unit::c_imports}) {
    for (std::string& source : other.*list) {
      if (!std::ranges::count(this->*list, source)) (this->*list).push_back(std::move(source));
    }
  }
  if (other.data.empty()) return;
  data = std::move(other.data);
  data_symbol = std::move(other.data_symbol);
}

void add_function(Unit& unit, const PrimFunc& scheduled, const std::string& symbol, const Target& target,
                  std::vector<std::string>& notes) {
  verify(scheduled);
  if (target.is_gpu()) {
    PrimFunc named = scheduled;
    named.name = symbol;
    const Unit lowered{lower_for_gpu(named, target, notes)};
    if (runs_on_gpu(target)) return unit.append(lowered);
    compile_for_gpu(lowered, target, Output::Object);  // For its errors.
  }
  if (is_interpreted(target)) {
    unit.functions.emplace_back(interpreter_stub(scheduled)).name = symbol;
    return;
  }
  add_imports(unit, scheduled.attributes);
  for_each_stmt(scheduled.body, [&](const Stmt& stmt) {
    if (const auto* loop = stmt.as<For>()) add_imports(unit, loop->annotations);
    if (const auto* block = stmt.as<Block>()) add_imports(unit, block->annotations);
  });
  unit.functions.emplace_back(lower(scheduled, target, notes)).name = symbol;
}

std::string generate(const Unit& unit, const Target& target, Output output) {
  std::string code = generate_own(unit, target, output);
  if (output != Output::Object || unit.c_imports.empty()) return code;
  if (machine_of(target).triple != host_baseline().triple)
    fail(ErrorKind::Unsupported, "pragma_import_c builds for this machine only, not for {}", target.triple);
  std::vector<std::string> objects = {std::move(code)};
  for (const std::string& source : unit.c_imports) objects.push_back(run_system_compiler(source, output));
  return merge_objects(objects);
}

KernelLibrary link_kernels(const std::vector<std::string>& objects, const Target& target,
                           bool reach_outside) {
  if (runs_on_gpu(target)) return {joined(objects, ""), target.triple};
  return describe_library(link_shared_library(objects, reach_outside || target.kind == TargetKind::C),
                          target);
}

KernelLibrary describe_library(std::string elf, const Target& target) {
  const Target machine = machine_of(target);
  return {std::move(elf), machine.triple, machine.features};
}

}  // namespace tw
