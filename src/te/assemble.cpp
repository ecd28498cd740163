#include "te/assemble.h"

#include <algorithm>
#include <unordered_map>

#include "arith/access.h"
#include "ir/equality.h"
#include "ir/printer.h"
#include "ir/rename.h"
#include "support/error.h"

namespace tw {
namespace {

class Assembler {
 public:
  explicit Assembler(const Blueprint& blueprint) : blueprint_(blueprint), scan_of_(blueprint.stages.size()) {
    for (const Tensor& stage : blueprint.stages) operations_.push_back(operation_of(stage));
    assembly_.blocks.resize(operations_.size());
    assembly_.steps.resize(operations_.size());
  }

  Assembly run() {
    for (size_t stage = 0; stage < operations_.size(); ++stage) {
      if (operations_[stage].kind == OperationKind::Scan) find_cells(stage);
    }
    const std::vector<Node> parameters = declare_arguments();
    for (size_t stage = 0; stage < operations_.size(); ++stage) declare_outputs(stage);

    std::vector<Stmt> nests;
    for (size_t stage = 0; stage < operations_.size(); ++stage) {
      const OperationKind kind = operations_[stage].kind;
      if (kind == OperationKind::Compute && !scan_of_[stage])
        nests.push_back(loop_nest(compute_block(stage)));
      if (kind == OperationKind::Extern) nests.push_back(extern_nest(stage));
      if (kind == OperationKind::Scan) nests.push_back(scan_nest(stage));
    }
    Stmt body = seq(std::move(nests));
    if (!temporaries_.empty()) body = Allocate{std::move(temporaries_), body};
    assembly_.func = make_function(blueprint_.name, parameters, std::move(body));
    return std::move(assembly_);
  }

 private:
  using Names = std::unordered_map<std::string, int>;

  static std::string distinct(Names& next_suffix, const std::string& hint) {
    std::string name = hint;
    while (!next_suffix.try_emplace(name, 1).second) name = fmt::format("{}_{}", hint, next_suffix[hint]++);
    return name;
  }

  Buffer origin_of(const Buffer& tensor) const {
    const auto found = blueprint_.origins.find(identity_of(tensor));
    return found == blueprint_.origins.end() ? identity_of(tensor) : found->second;
  }

  /// The identity of the tensor whose memory holds this one: the parts of a scan lie in its outputs.
  Buffer owner_of(const Buffer& tensor) const {
    const auto found = scan_parts_.find(origin_of(tensor));
    return found == scan_parts_.end() ? origin_of(tensor) : found->second;
  }

  /// Notes the stages that run in each step of a scan: its updates, and all that reads its states.
  void find_cells(size_t scan) {
    const Operation& operation = operations_[scan];
    const std::vector<Tensor> outputs = outputs_of(blueprint_.stages[scan]);
    NodeSet<Buffer> varying;
    for (size_t i = 0; i < outputs.size(); ++i) {
      for (const Tensor& part : {operation.inits[i], operation.updates[i], operation.states[i]}) {
        require(scan_parts_.emplace(origin_of(part), origin_of(outputs[i])).second,
                "{} has two parts in scans", part.name());
      }
      varying.insert({origin_of(operation.states[i]), origin_of(operation.updates[i])});
    }
    const auto varies = [&](const Tensor& tensor) { return varying.contains(origin_of(tensor)); };
    for (size_t stage = 0; stage < scan; ++stage) {
      const Tensor& tensor = blueprint_.stages[stage];
      if (!tensor.definition() || !(varies(tensor) || std::ranges::any_of(operands_of(tensor), varies)))
        continue;
      if (operations_[stage].kind != OperationKind::Compute || tensor.rank() == 0 || scan_of_[stage]) {
        fail(ErrorKind::Unsupported,
             "{} runs in each step of the scan {}, so it must be a compute whose first axis is the step",
             tensor.name(), operation.name);
      }
      scan_of_[stage] = scan;
      for (const Tensor& output : outputs_of(tensor)) varying.insert(origin_of(output));
    }
    require(std::ranges::none_of(operation.inits, varies), "the init of the scan {} cannot read its state",
            operation.name);
  }

  Buffer declare(const Buffer& tensor, BufferInfo info) {
    info.name = distinct(buffer_names_, tensor->name);
    info.definition = nullptr;
    return assembly_.buffers[owner_of(tensor)] = info;
  }

  std::vector<Node> declare_arguments() {
    for (const auto& [tensor, buffer] : blueprint_.binds) {
      assembly_.buffers[owner_of(tensor)] = buffer;
      assembly_.buffers[buffer] = buffer;
    }
    std::vector<Node> parameters;
    for (const Node& argument : blueprint_.arguments) {
      const Buffer tensor = Buffer::from(argument);
      require(!tensor || !scan_parts_.contains(origin_of(tensor)),
              "{} is a part of a scan, and cannot be an argument", tensor ? tensor->name : "");
      const auto known = tensor ? assembly_.buffers.find(owner_of(tensor)) : assembly_.buffers.end();
      parameters.push_back(!tensor                            ? argument
                           : known != assembly_.buffers.end() ? known->second
                                                              : declare(tensor, *tensor));
    }
    parameters_.insert(parameters.begin(), parameters.end());
    return parameters;
  }

  void declare_outputs(size_t stage) {
    if (operations_[stage].kind == OperationKind::Placeholder) return;
    for (const Tensor& output : outputs_of(blueprint_.stages[stage])) {
      if (scan_parts_.contains(origin_of(output))) continue;
      const auto known = assembly_.buffers.find(owner_of(output));
      if (known != assembly_.buffers.end() && parameters_.contains(known->second)) {
        require(!scan_of_[stage], "{} is known only inside a step of its scan, and cannot be an argument",
                output.name());
        continue;
      }
      const auto wish = blueprint_.layouts.find(origin_of(output));
      BufferInfo info = wish == blueprint_.layouts.end() ? *output : wish->second;
      info.shape = scan_of_[stage] ? with(output.shape(), 0, 1) : output.shape();
      const Buffer buffer = declare(origin_of(output), std::move(info));
      (scan_of_[stage] ? cell_temporaries_[*scan_of_[stage]] : temporaries_).push_back(buffer);
    }
  }

  /// From the tensors that a stage speaks of to the function's buffers.
  NodeMap<Buffer, Buffer> buffers_for(size_t stage) const {
    const Tensor& tensor = blueprint_.stages[stage];
    NodeMap<Buffer, Buffer> buffers;
    for (const Tensor& output : outputs_of(tensor))
      buffers[identity_of(output)] = assembly_.buffers.at(owner_of(output));
    for (const Tensor& operand : operands_of(tensor)) {
      const auto found = assembly_.buffers.find(owner_of(operand));
      const bool is_input = !operand.definition() && !scan_parts_.contains(operand);
      require(found != assembly_.buffers.end() && (!is_input || parameters_.contains(found->second)),
              "{} reads {}, which is not among the arguments", tensor.name(), operand.name());
      buffers[operand] = found->second;
    }
    return buffers;
  }

  Block compute_block(size_t stage) {
    std::vector<Buffer> results;
    for (const Tensor& output : outputs_of(blueprint_.stages[stage])) results.push_back(identity_of(output));
    const NodeMap<Buffer, Buffer> buffers = buffers_for(stage);
    Block block = block_of(operations_[stage], results);
    block.name = assembly_.blocks[stage] = distinct(block_names_, block.name);
    block.init = replace_buffers(block.init, buffers);
    block.body = replace_buffers(block.body, buffers);
    return block;
  }

  Stmt extern_nest(size_t stage) {
    const Stmt body =
        replace_buffers(blueprint_.stages[stage].definition()->program->body, buffers_for(stage));
    return rewrite_bottom_up(body, [&](const Stmt& stmt) -> Stmt {
      if (!stmt.as<Block>()) return stmt;
      Block block = *stmt.as<Block>();
      block.name = distinct(block_names_, block.name);
      return block;
    });
  }

  /// The loop over the steps. Each cell computes the one row that its consumers read in that step.
  Stmt scan_nest(size_t scan) {
    const Operation& operation = operations_[scan];
    const Var step = assembly_.steps[scan] = Var(operation.axes[0].name());
    const Expr now = simplify(step + operation.inits[0].dim(0));
    const std::vector<Buffer>& temporaries = cell_temporaries_[scan];
    std::vector<Buffer> outputs;
    for (const Tensor& state : operation.states) outputs.push_back(assembly_.buffers.at(owner_of(state)));

    NodeMap<Buffer, Expr> rows;
    for (const Buffer& output : outputs) rows[output] = now;
    std::vector<Stmt> nests;
    for (size_t stage = scan; stage-- > 0;) {
      if (scan_of_[stage] != scan) continue;
      Block block = compute_block(stage);
      const std::vector<Buffer> results = buffers_written(block.body);
      const auto needed =
          std::ranges::find_if(results, [&](const Buffer& result) { return rows.contains(result); });
      require(needed != results.end(), "{} reads the state of the scan {} from outside it", block.name,
              operation.name);
      const VarMap at_row{{block.axes[0].var, rows.at(*needed)}};
      block.axes[0].extent = 1;
      for (Stmt* part : {&block.init, &block.body}) {
        *part = redirect_accesses(substitute(*part, at_row), [&](Buffer& buffer, std::vector<Expr>& indices) {
          if (!contains(temporaries, buffer)) return;
          const Expr row = simplify(std::exchange(indices[0], 0));
          const auto is_axis = [&](const BlockAxis& axis) { return uses(row, axis.var); };
          if (!equal(rows.emplace(buffer, row).first->second, row) || reads_memory(row) ||
              std::ranges::any_of(block.axes, is_axis)) {
            fail(ErrorKind::Unsupported, "a step of the scan {} must read one row of {}", operation.name,
                 buffer->name);
          }
        });
      }
      nests.insert(nests.begin(), loop_nest(block));
      require_earlier_rows(nests.front(), block, outputs, Analyzer().with(step, operation.axes[0].extent),
                           now);
      assembly_.steps[stage] = step;
    }
    const Stmt body = seq(std::move(nests));
    return For{step, operation.axes[0].extent, LoopMode::Serial, unless_empty({temporaries, body})};
  }

  static void require_earlier_rows(const Stmt& nest, const Block& cell, const std::vector<Buffer>& outputs,
                                   const Analyzer& facts, const Expr& now) {
    const std::vector<Buffer> results = buffers_written(cell.body);
    const bool folds = cell.init || !cell.body.as<Store>();
    for (const Access& access : collect_accesses(nest, facts, outputs)) {
      const bool is_own =
          access.is_write || (folds && contains(results, access.buffer) && equal(access.indices[0], now));
      require(is_own || access.facts.can_prove(access.indices[0] < now),
              "in step {} of a scan, {} may read only earlier rows of the state, but it reads row {}", now,
              cell.name, access.indices[0]);
    }
  }

  const Blueprint& blueprint_;
  std::vector<Operation> operations_;
  std::vector<std::optional<size_t>> scan_of_;  ///< For each stage, the scan in whose steps it runs.
  NodeMap<Buffer, Buffer> scan_parts_;
  NodeSet<Node> parameters_;
  std::vector<Buffer> temporaries_;
  std::unordered_map<size_t, std::vector<Buffer>> cell_temporaries_;
  Names buffer_names_;
  Names block_names_;
  Assembly assembly_;
};

}  // namespace

Assembly assemble(const Blueprint& blueprint) { return Assembler(blueprint).run(); }

std::vector<Tensor> operations_of(const std::vector<Tensor>& results) {
  std::vector<Tensor> stages = stages_of(results);
  const auto first_output = [](const Tensor& stage) -> const Buffer& {
    return stage.definition()->program ? stage.definition()->program->results[0] : stage;
  };
  NodeSet<Buffer> seen;
  std::erase_if(stages, [&](const Tensor& stage) { return !seen.insert(first_output(stage)).second; });
  return stages;
}

PrimFunc close_over(PrimFunc func, const Blueprint& blueprint) {
  std::vector<std::pair<Buffer, Buffer>> binds(blueprint.binds.begin(), blueprint.binds.end());
  std::ranges::sort(binds, {}, [](const auto& bind) { return bind.first.serial(); });
  VarMap values;
  std::vector<Stmt> stmts;
  for (const auto& [tensor, buffer] : binds) {
    require(tensor->dtype == buffer->dtype && tensor->shape.size() == buffer->shape.size(),
            "{}, which is {} of shape {}, cannot be bound to {} of shape {}", tensor->name, tensor->dtype,
            tensor->shape, buffer->dtype, buffer->shape);
    for (size_t dim = 0; dim < tensor->shape.size() && contains(func.buffers, buffer); ++dim) {
      const Var size = Var::from(tensor->shape[dim]);
      if (size && !contains(func.scalars, size)) values.emplace(size, buffer->shape[dim]);
      const Expr agrees = simplify(substitute(tensor->shape[dim], values) == buffer->shape[dim]);
      require(!is_const(agrees, 0), "{}, of shape {}, cannot be bound to a buffer of shape {}", tensor->name,
              tensor->shape, buffer->shape);
      if (!is_const(agrees, 1))
        stmts.push_back(Assert{agrees,
                               "a tensor's dimension is {}, but that of its buffer is {}",
                               {substitute(tensor->shape[dim], values), buffer->shape[dim]}});
    }
  }
  stmts.push_back(values.empty() ? func.body : substitute_with_buffers(func.body, values));
  func.body = seq(std::move(stmts));
  for (const Var& var : free_variables(func.body)) {
    require(contains(func.scalars, var),
            "`{}` has no value: it is no axis of its compute, no argument, and in no argument's shape",
            var.name());
  }
  return func;
}

}  // namespace tw
