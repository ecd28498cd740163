#include "ir/stmt.h"

#include "ir/builders.h"
#include "ir/view.h"
#include "ir/visit.h"
#include "support/error.h"

namespace tw {
namespace {

// In the order of `LoopMode`.
constexpr std::string_view kModes[] = {"serial",      "parallel",    "vectorized", "unrolled",
                                       "blockIdx.x",  "blockIdx.y",  "blockIdx.z", "threadIdx.x",
                                       "threadIdx.y", "threadIdx.z", "vthread"};

}  // namespace

const Annotation* find_annotation(const Annotations& annotations, std::string_view key) {
  for (const Annotation& annotation : annotations) {
    if (annotation.key == key) return &annotation;
  }
  return nullptr;
}

std::string_view to_string(LoopMode mode) { return kModes[static_cast<size_t>(mode)]; }

LoopMode parse_thread_axis(std::string_view tag) {
  if (tag.starts_with("vthread") || tag == "cthread") return LoopMode::VirtualThread;
  for (auto mode = static_cast<size_t>(LoopMode::BlockX); mode < std::size(kModes); ++mode) {
    if (tag == kModes[mode]) return static_cast<LoopMode>(mode);
  }
  fail(ErrorKind::Value,
       "unknown thread axis {:?}; the axes are blockIdx.x to .z, threadIdx.x to .z, and vthread", tag);
}

std::vector<Node> PrimFunc::parameters() const {
  std::vector<Node> all(buffers.begin(), buffers.end());
  for (size_t i = 0; i < scalar_positions.size(); ++i)
    all.insert(all.begin() + scalar_positions[i], scalars[i]);
  return all;
}

PrimFunc make_function(std::string name, const std::vector<Node>& parameters, Stmt body) {
  PrimFunc func{.name = std::move(name), .body = std::move(body)};
  NodeSet<Node> seen;
  for (const Node& parameter : parameters) {
    const Var var = Var::from(parameter);
    require(seen.insert(parameter).second, "{} is given twice as an argument",
            var ? var.name() : Buffer::from(parameter)->name);
    if (!var) {
      func.buffers.push_back(Buffer::from(parameter));
      continue;
    }
    func.scalars.push_back(var);
    func.scalar_positions.push_back(&parameter - parameters.data());
  }
  const auto note_variables = [&](const Expr& expr) {
    for (const Var& var : variables_in(expr)) {
      if (seen.insert(var).second) func.scalars.push_back(var);
    }
  };
  for (const Buffer& parameter : func.buffers) {
    const Buffer buffer = as_declared(parameter);
    for (const Expr& dim : buffer->shape) note_variables(dim);
    for (const Expr& stride : buffer->strides) note_variables(stride);
    note_variables(buffer->elem_offset);
  }
  return func;
}

Stmt seq(std::vector<Stmt> stmts) {
  std::vector<Stmt> flat;
  for (Stmt& stmt : stmts) {
    if (const auto* inner = stmt.as<Seq>()) {
      flat.insert(flat.end(), inner->stmts.begin(), inner->stmts.end());
    } else if (stmt) {
      flat.push_back(std::move(stmt));
    }
  }
  if (flat.size() < 2) return flat.empty() ? Stmt() : flat.front();
  return Seq{std::move(flat)};
}

std::vector<Stmt> statements_of(const Stmt& stmt) {
  if (const auto* many = stmt.as<Seq>()) return many->stmts;
  return stmt ? std::vector{stmt} : std::vector<Stmt>{};
}

Stmt unless_empty(Allocate allocation) {
  return allocation.buffers.empty() ? allocation.body : std::move(allocation);
}

For as_serial(For loop) {
  loop.mode = LoopMode::Serial;
  return loop;
}

Stmt init_and_body(const Block& block) {
  if (!block.init) return block.body;
  Expr is_first = make_bool(true);
  for (const BlockAxis& axis : block.axes) {
    if (axis.kind == AxisKind::Reduce) is_first = logical_and(is_first, axis.var == 0);
  }
  return seq({If{is_first, block.init}, block.body});
}

Var loop_for(const Var& axis) {
  return Var(axis.name().starts_with("v_") ? axis.name().substr(2) : axis.name());
}

Stmt loop_nest(Block block) {
  for (BlockAxis& axis : block.axes) axis.value = loop_for(axis.var);
  Stmt nest = block;
  for (size_t i = block.axes.size(); i-- > 0;) {
    nest = For{Var::from(block.axes[i].value), block.axes[i].extent, LoopMode::Serial, nest};
  }
  return nest;
}

}  // namespace tw
