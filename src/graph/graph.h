// The graph IR: a flat list of typed bindings, each after those that it uses.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/operator.h"
#include "graph/symbols.h"
#include "ir/index_map.h"

namespace tw {

/// The position of a binding in its graph.
using ValueId = size_t;

/// How a binding's result depends on its inputs. It derives from the definition, and decides what may fuse.
enum class Pattern : uint8_t {
  Input,
  Constant,
  Compound,  ///< Has no formula, and any number of results: a branch, a loop, a given kernel. See compound.h.
  Result,    ///< One result of the compound that is its input.
  Reshape,   ///< The same elements in the same order. Outside a fused group it is an alias, with no kernel.
  View,      ///< Each element is a copy of one of the input's: transpose, slice, expand.
  Elementwise,  ///< Each element comes from those at its own position, after broadcasting.
  Injective,    ///< Each element comes from a few, anywhere: concat, pad, gather.
  Reduction,    ///< Reduces, and reads each element a fixed number of times: sum, softmax, layer norm.
  Contraction,  ///< Reduces, and reads each element again for many results: matmul.
  Window,       ///< A contraction that slides over the image in its first input: convolution, pooling.
};

/// Whether the pattern's result can lie in the layout that its inputs have.
constexpr bool keeps_layout(Pattern pattern) {
  return pattern >= Pattern::View && pattern <= Pattern::Injective;
}

/// Whether the pattern reduces, so that other work gathers round it in a fused group.
constexpr bool is_anchor(Pattern pattern) { return pattern >= Pattern::Reduction; }

/// The elements of a constant, dense, row-major and aligned to their type.
using ConstantData = std::shared_ptr<const void>;

/// Room for the elements of a constant, filled with zeros.
std::shared_ptr<void> allocate_constant(int64_t bytes);

inline constexpr int64_t kMaxRank = 32;
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

void require_possible_shape(const Shape& shape);

struct Compound;

struct Binding {
  std::string op;  ///< An operator's name; several joined by `_` for a fused group.
  Pattern pattern = Pattern::Input;
  std::vector<ValueId> inputs;
  Attributes attributes;
  std::vector<Tensor> parameters;            ///< A placeholder for each input.
  Tensor result;                             ///< Its type, and its definition in terms of `parameters`.
  ConstantData data;                         ///< Of a constant.
  IndexMap layout;                           ///< How the result lies in memory.
  bool is_texture = false;                   ///< Whether that memory is an image.
  std::vector<std::string> nodes;            ///< The nodes of the user's model that it stands for.
  std::shared_ptr<const Compound> compound;  ///< With that pattern, whose own `result` is empty.

  DataType dtype() const { return result.dtype(); }
  const Shape& shape() const { return result.shape(); }
  bool is_constant() const { return pattern == Pattern::Constant; }
  /// The number of elements, if the shape is static.
  std::optional<int64_t> size() const;
  /// The value of a constant with one element, as an immediate; otherwise null.
  Expr scalar() const;
  /// An element of a constant, as an immediate.
  Expr element(int64_t position) const;
};

Binding constant_binding(DataType dtype, Shape shape, ConstantData data);

/// "node 'a'" or "nodes 'a', 'b'", for messages; the operator if it stands for no node.
std::string describe(const Binding& binding);

/// An input or output, by the name that the user knows.
struct Port {
  std::string name;
  ValueId value;
  /// Of an output: the input, of the same type, that holds it when the function returns. That is how state
  /// is updated in place. Within the graph, values never change.
  std::optional<size_t> overwrites;
};

struct Graph {
  std::deque<Binding> bindings;  ///< References to them stay valid as more are added.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Symbols symbols;

  const Binding& operator[](ValueId value) const { return bindings.at(value); }
  size_t size() const { return bindings.size(); }

  ValueId add(Binding binding);
  /// Each dimension is a constant or a size variable.
  ValueId add_input(std::string name, DataType dtype, Shape shape);
  ValueId add_constant(DataType dtype, Shape shape, ConstantData data);
  /// A small integer or bool tensor, whose row-major `elements` are index or bool expressions.
  ValueId add_elements(DataType dtype, Shape shape, std::vector<Expr> elements);

  /// Applies an operator. A small result is worked out at once if the inputs are constant, or are integers
  /// that depend only on shapes.
  ValueId call(const Operator& op, std::vector<ValueId> arguments, Attributes attributes = {},
               std::vector<std::string> nodes = {});

  /// Leaves the scope's conditions to be checked at run time, on behalf of `binding`.
  void keep_requirements(RequirementScope& scope, const Binding& binding);

  /// The elements of an integer or bool tensor as index or bool expressions, if they depend on no input's
  /// data.
  std::optional<std::vector<Expr>> elements(ValueId value) const;
};

/// One of the functions of an artifact.
struct GraphFunction {
  std::string name;
  Graph graph;
};

/// How often each value is an input of a binding or an output of the graph.
std::vector<int64_t> count_uses(const Graph& graph);

/// One line for each binding, with nested graphs indented.
std::string to_string(const Graph& graph);

}  // namespace tw
