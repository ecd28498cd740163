#include "runtime/core/interpreter.h"

#include "runtime/core/arithmetic.h"
#include "runtime/core/signature.h"

namespace tw::runtime {
namespace {

using format::Instruction;
using format::Op;
using format::Operand;
using format::Space;

static_assert(sizeof(TwValue) == 16 && offsetof(TwValue, as) == 8, "on every target");

/// Memory that operands point into. It has a negative size until it is allocated.
struct Region {
  char* data = nullptr;
  int64_t size = -1;
};

Region region_of(const TwTensor& tensor) {
  // Kernels never see a null pointer, even for an empty tensor.
  alignas(TW_ALIGNMENT) static char nothing;
  const int64_t size = byte_size(tensor.dtype, tensor.shape, tensor.ndim);
  return {size == 0 ? &nothing : static_cast<char*>(tensor.data) + tensor.byte_offset, size};
}

}  // namespace

class Interpreter::Run {
 public:
  Run(Interpreter& state, const Platform& platform, size_t entry, TwTensor* outputs, Failure& failure)
      : state_(state),
        artifact_(state.artifact_.narrowed(state.artifact_.entries[entry])),
        platform_(platform),
        outputs_(outputs),
        failure_(failure) {}

  bool start() {
    const size_t tensors = artifact_.inputs.size + artifact_.outputs.size + state_.arena_count_;
    const size_t integers = artifact_.registers.size + artifact_.dims.size;
    const uint64_t bytes = uint64_t{integers} * sizeof(int64_t) + uint64_t{tensors} * sizeof(Region) +
                           uint64_t{state_.max_arguments_} * sizeof(TwValue);
    registers_ = reinterpret_cast<int64_t*>(state_.frame_.reserve(static_cast<int64_t>(bytes)));
    if (!registers_ || !state_.arenas_.open(state_.arena_count_))
      return out_of_memory(static_cast<int64_t>(bytes), "the host program");
    dims_ = registers_ + artifact_.registers.size;
    arguments_ = reinterpret_cast<TwValue*>(registers_ + integers);
    input_regions_ = reinterpret_cast<Region*>(arguments_ + state_.max_arguments_);
    output_regions_ = input_regions_ + artifact_.inputs.size;
    arena_regions_ = output_regions_ + artifact_.outputs.size;

    __builtin_memcpy(registers_, artifact_.registers.data, artifact_.registers.size * sizeof(int64_t));
    for (size_t i = 0; i < artifact_.outputs.size; ++i) output_regions_[i] = {};
    for (size_t i = 0; i < state_.arena_count_; ++i) arena_regions_[i] = {};
    return true;
  }

  bool take(const TwTensor* inputs) {
    if (!check_inputs(artifact_, inputs, dims_, failure_)) return false;
    for (size_t i = 0; i < artifact_.inputs.size; ++i) input_regions_[i] = region_of(inputs[i]);
    return true;
  }

  bool take(Table<TwValue> args) {
    if (args.size != artifact_.inputs.size) return fault("is given the wrong number of arguments");
    for (size_t i = 0; i < args.size; ++i) {
      if (artifact_.inputs[i].rank != 1) return fault("has an argument of the wrong form");
      input_regions_[i] = {static_cast<char*>(args[i].as.pointer), INT64_MAX};
      dims_[artifact_.inputs[i].first_dim] = args[i].as.int64;
    }
    return true;
  }

  bool finish() {
    while (next_ < artifact_.instructions.size) {
      if (!step(artifact_.instructions[next_++])) return false;
    }
    for (size_t i = 0; i < artifact_.outputs.size; ++i) {
      if (output_regions_[i].size < 0) return fault("ends without allocating an output");
    }
    return true;
  }

 private:
  bool step(const Instruction& instruction) {
    const auto [op, a, b, c, d] = instruction;
    int64_t* r = registers_;
    switch (op) {
      case Op::Call: return goes_on() && call(instruction);
      case Op::Move: r[a] = r[b]; return true;
      case Op::InputDim: r[a] = dims_[artifact_.inputs[b].first_dim + c]; return true;
      case Op::Check: return r[a] != 0 || fail_check(instruction);
      case Op::Jump: next_ = a; return goes_on();
      case Op::JumpIfZero: next_ = r[b] == 0 ? a : next_; return true;
      case Op::ReserveArena:
      case Op::GrowArena: return resize(b, r[a], op == Op::GrowArena);
      case Op::SwapArenas: swap_arenas(a, b); return true;
      case Op::Load: return load(artifact_.operands[c], b, r[a]);
      case Op::AllocateOutput: return allocate_output(instruction);
      case Op::Copy: return copy(artifact_.operands_of(instruction));
      default:
        if (compute(op, r[b], r[c], r[a])) return true;
        failure_.set(TW_ERROR_INPUT) << "with inputs of these shapes, a size in the model "
                                     << (r[c] == 0 ? "is divided by zero" : "overflows 64 bits");
        return false;
    }
  }

  bool goes_on() {
    if (!platform_.is_interrupted || !platform_.is_interrupted()) return true;
    failure_.set(TW_ERROR_EXECUTION) << "the run was interrupted";
    return false;
  }

  bool resize(uint32_t arena, int64_t bytes, bool keeps_contents) {
    char* data = platform_.offload ? platform_.offload->resize_arena(arena, bytes, keeps_contents)
                 : keeps_contents  ? state_.arenas_[arena].grow(bytes)
                                   : state_.arenas_[arena].reserve(bytes);
    arena_regions_[arena] = {data, bytes};
    return data || out_of_memory(bytes, "intermediate tensors");
  }

  void swap_arenas(uint32_t a, uint32_t b) {
    platform_.offload ? platform_.offload->swap_arenas(a, b) : state_.arenas_[a].swap(state_.arenas_[b]);
    const Region first = arena_regions_[a];
    arena_regions_[a] = arena_regions_[b];
    arena_regions_[b] = first;
  }

  bool load(const Operand& operand, uint32_t bytes, int64_t& value) {
    char* source = nullptr;
    if (!locate(operand, bytes, source)) return false;
    value = 0;
    platform_.offload ? platform_.offload->read(&value, source, bytes)
                      : void(__builtin_memcpy(&value, source, bytes));
    return true;
  }

  bool call(const Instruction& instruction) {
    TwValue* argument = arguments_;
    for (const Operand& operand : artifact_.operands_of(instruction)) {
      if (operand.space == Space::Integer) {
        *argument++ = {TW_VALUE_INT, 0, {.int64 = registers_[operand.reg]}};
        continue;
      }
      char* pointer = nullptr;
      if (!locate(operand, 0, pointer)) return false;
      *argument++ = {TW_VALUE_POINTER, 0, {.pointer = pointer}};
    }
    const auto count = static_cast<int32_t>(instruction.d);
    if (platform_.offload) {
      platform_.offload->call(instruction.a, arguments_, count, label_of(instruction));
      return true;
    }
    TwValue result{};
    if (platform_.before_call) platform_.before_call(platform_.observer);
    const int32_t status = platform_.kernels[instruction.a](platform_.env, arguments_, count, &result);
    if (status != 0) return fail_call(instruction, status);
    if (platform_.after_call) platform_.after_call(platform_.observer, instruction);
    return true;
  }

  bool allocate_output(const Instruction& instruction) {
    const format::Tensor& spec = artifact_.outputs[instruction.a];
    if (output_regions_[instruction.a].size >= 0) return fault("allocates an output twice");
    int64_t* shape = dims_ + spec.first_dim;
    read_integers(instruction, shape);
    for (uint32_t axis = 0; axis < spec.rank; ++axis) {
      const int64_t declared = artifact_.shape(spec)[axis].size;
      if (declared != format::kSymbolic && declared != shape[axis])
        return fault("gives an output a wrong shape");
    }
    const int64_t bytes = byte_size(spec.dtype, shape, spec.rank);
    if (bytes < 0) {
      Message& message = failure_.set(TW_ERROR_INPUT) << "with inputs of these shapes, output '";
      message.abridge(artifact_.text(spec.name)) << "' has a negative dimension or is larger than memory";
      return false;
    }

    TwTensor& output = outputs_[instruction.a];
    output = {.device = {TW_DEVICE_CPU, 0}, .ndim = static_cast<int32_t>(spec.rank), .dtype = spec.dtype};
    if (!platform_.allocate_output(output, spec.overwrites || platform_.offload ? 0 : bytes))
      return out_of_memory(bytes, "an output");
    if (platform_.offload && !spec.overwrites) output.data = platform_.offload->allocate(bytes);
    if (spec.overwrites) {
      const Region& input = input_regions_[spec.overwrites - 1];
      if (input.size != bytes) return fault("overwrites an input of another size");
      output.data = input.data;
    }
    __builtin_memcpy(output.shape, shape, spec.rank * sizeof(int64_t));
    output_regions_[instruction.a] = region_of(output);
    return true;
  }

  bool copy(Table<Operand> operands) {
    const int64_t bytes = registers_[operands[2].reg];
    char* destination = nullptr;
    char* source = nullptr;
    if (!locate(operands[0], bytes, destination) || !locate(operands[1], bytes, source)) return false;
    platform_.offload ? platform_.offload->copy(destination, source, bytes)
                      : void(__builtin_memmove(destination, source, static_cast<size_t>(bytes)));
    return true;
  }

  /// The address that an operand names, if `bytes` from there on lie in its region.
  bool locate(const Operand& operand, int64_t bytes, char*& pointer) {
    const Region region = region_for(operand);
    const int64_t offset = registers_[operand.reg];
    if (region.size < 0) return fault("uses memory before allocating it");
    if (offset < 0 || bytes < 0 || bytes > region.size - offset) return fault("points outside a buffer");
    pointer = region.data + offset;
    return true;
  }

  Region region_for(const Operand& operand) const {
    switch (operand.space) {
      case Space::Input: return input_regions_[operand.index];
      case Space::Output: return output_regions_[operand.index];
      case Space::Arena: return arena_regions_[operand.index];
      default:
        return {platform_.offload ? platform_.offload->weights() : const_cast<char*>(artifact_.weights.data),
                static_cast<int64_t>(artifact_.weights.size)};
    }
  }

  void read_integers(const Instruction& instruction, int64_t* values) const {
    for (const Operand& operand : artifact_.operands_of(instruction)) *values++ = registers_[operand.reg];
  }

  bool fail_check(const Instruction& instruction) {
    int64_t values[format::kMaxCheckValues];
    read_integers(instruction, values);
    failure_.set(TW_ERROR_INPUT)
        .format(artifact_.text(instruction.b), values, static_cast<int32_t>(instruction.d));
    return false;
  }

  bool fail_call(const Instruction& instruction, int64_t status) {
    failure_.report(TW_ERROR_EXECUTION, "failed with status {}", &status, 1);
    const Message cause = failure_.message;
    failure_.set(failure_.status).abridge(label_of(instruction)) << ": " << cause.c_str();
    return false;
  }

  const char* label_of(const Instruction& call) const {
    const char* where = artifact_.text(call.b);
    return *where != '\0' ? where : artifact_.text(artifact_.kernels[call.a]);
  }

  bool out_of_memory(int64_t bytes, const char* purpose) {
    failure_.set(TW_ERROR_MEMORY) << "cannot allocate " << bytes << " bytes for " << purpose;
    return false;
  }

  /// A mistake of the compiler that wrote the program.
  bool fault(const char* what) {
    failure_.set(TW_ERROR_EXECUTION) << "internal error, please report it: the host program " << what
                                     << ", at instruction " << static_cast<int64_t>(next_) - 1;
    return false;
  }

  Interpreter& state_;
  const ArtifactView artifact_;
  const Platform& platform_;
  TwTensor* outputs_;
  Failure& failure_;

  size_t next_ = 0;
  int64_t* registers_ = nullptr;
  int64_t* dims_ = nullptr;  // The value of each of the artifact's dimensions.
  TwValue* arguments_ = nullptr;
  Region* input_regions_ = nullptr;
  Region* output_regions_ = nullptr;
  Region* arena_regions_ = nullptr;
};

Interpreter::Interpreter(const ArtifactView& artifact, Allocator allocator)
    : artifact_(artifact), frame_(allocator), arenas_(allocator) {
  const auto raise = [](size_t& most, size_t count) { most = count > most ? count : most; };
  for (const format::Entry& entry : artifact.entries) {
    for (const Instruction& instruction : artifact.instructions.slice(entry.instructions)) {
      const auto [op, a, b, c, d] = instruction;
      if (op == Op::Call) raise(max_arguments_, d);
      if (op == Op::SwapArenas) raise(arena_count_, size_t{a} + 1);
      if (op == Op::SwapArenas || op == Op::ReserveArena || op == Op::GrowArena)
        raise(arena_count_, size_t{b} + 1);
      if (op != Op::Call && op != Op::Copy && op != Op::Load) continue;
      for (const Operand& operand : artifact.operands_of(instruction)) {
        if (operand.space == Space::Arena) raise(arena_count_, size_t{operand.index} + 1);
      }
    }
  }
}

bool Interpreter::run(const Platform& platform, size_t entry, const TwTensor* inputs, TwTensor* outputs,
                      Failure& failure) {
  Run run(*this, platform, entry, outputs, failure);
  return run.start() && run.take(inputs) && run.finish();
}

bool Interpreter::call(const Platform& platform, size_t entry, Table<TwValue> args, Failure& failure) {
  Run run(*this, platform, entry, nullptr, failure);
  return run.start() && run.take(args) && run.finish();
}

}  // namespace tw::runtime
