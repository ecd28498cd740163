#include <algorithm>
#include <map>
#include <set>

#include "graph/pattern.h"
#include "ir/visit.h"
#include "optimize/compose.h"
#include "optimize/passes.h"

namespace tw {
namespace {

// Inlining copies a producer to each of its uses, so a chain of diamonds would double at every link.
constexpr int64_t kMaxMembers = 48;
constexpr int64_t kMaxInlinedNodes = 1000;
constexpr int64_t kMaxBuffers = 16;
/// Each view may copy its subscripts several times into those of the next.
constexpr int64_t kMaxNestedSubscripts = 4;

constexpr ValueId kNone = SIZE_MAX;

/// What inlining a binding costs.
struct Cost {
  int64_t nodes = 0;
  std::vector<int64_t> loads;  ///< Of each input.

  explicit Cost(const Binding& binding) : loads(binding.inputs.size()) {
    NodeMap<Buffer, size_t> positions;
    for (size_t n = 0; n < binding.parameters.size(); ++n) positions[binding.parameters[n]] = n;
    for (const Tensor& stage : stages_of({binding.result})) {
      for_each_expr(stage.definition()->value, [&](const Expr& e) {
        nodes += e.dtype().is_index() ? 0 : 1;
        const auto* load = e.as<Load>();
        if (load && !load->buffer->definition) ++loads[positions.at(load->buffer)];
      });
    }
  }
};

/// Decides the groups. Each is known by its last member, whose result is the group's.
class Grouping {
 public:
  explicit Grouping(const Graph& graph)
      : graph_(graph),
        uses_(count_uses(graph)),
        users_(graph.size()),
        members_(graph.size()),
        groups_(graph.size()) {
    for (ValueId value = 0; value < graph.size(); ++value) {
      costs_.emplace_back(graph[value]);
      for (size_t n = 0; n < graph[value].inputs.size(); ++n)
        users_[graph[value].inputs[n]].push_back({value, n});
    }
    for (ValueId value = 0; value < graph.size(); ++value) {
      if (is_anchor(graph[value].pattern) && members_[value].group == kNone) take_epilogue(value);
    }
    for (ValueId value = graph.size(); value-- > 0;) place(value);
  }

  /// In order; empty unless `value` is the last of its group.
  std::vector<ValueId> group(ValueId value) const {
    std::vector<ValueId> members = groups_[value].members;
    std::ranges::sort(members);
    return members;
  }

 private:
  struct Use {
    ValueId user;
    size_t position;
  };
  struct Member {
    ValueId group = kNone;
    int64_t copies = 1;      ///< How often it appears once the group is inlined.
    int64_t subscripts = 0;  ///< How many views and gathers rewrite the subscripts with which it reads.
  };
  struct Group {
    std::vector<ValueId> members;
    int64_t nodes = 0;
    int64_t buffers = 1;
  };

  /// How many more buffers a group reads with `value` in it, at most.
  int64_t added_buffers(ValueId value) const {
    return std::ranges::count_if(graph_[value].inputs,
                                 [&](ValueId input) { return !graph_[input].scalar(); }) -
           1;
  }

  void join(ValueId value, ValueId group) {
    members_[value].group = group;
    groups_[group].members.push_back(value);
    groups_[group].buffers += added_buffers(value);
  }

  /// Whether a binding reduces the last axes of its input, and keeps them as 1.
  bool reduces_rows(const Binding& binding) const {
    if (binding.pattern != Pattern::Reduction) return false;
    const Shape& whole = graph_[binding.inputs[0]].shape();
    const Shape& rows = binding.shape();
    const auto first = std::ranges::mismatch(rows, whole, same_size).in1;
    return rows.size() == whole.size() && first != rows.end() &&
           std::all_of(first, rows.end(), [](const Expr& dim) { return is_const(dim, 1); });
  }

  /// After a reduction of rows, the epilogue may go back to whole rows and reduce them again. That makes one
  /// kernel of a normalisation that is spelled out in small operators.
  bool continues(const Binding& anchor, const Binding& next) const {
    const bool keeps_shape = same_shape(next.shape(), anchor.shape());
    if (next.pattern == Pattern::Elementwise && keeps_shape) return true;
    if (!reduces_rows(anchor)) return false;
    const Shape& whole = graph_[anchor.inputs[0]].shape();
    if (next.pattern == Pattern::Elementwise) return same_shape(next.shape(), whole);
    return next.pattern == Pattern::Reduction && keeps_shape &&
           same_shape(graph_[next.inputs[0]].shape(), whole);
  }

  /// Takes consumers in order, and keeps the longest run in which only the last one's result is used outside.
  void take_epilogue(ValueId anchor) {
    std::map<ValueId, int64_t> inlined_nodes;
    std::set<ValueId> consumers;
    int64_t open_uses = 0;
    int64_t buffers = 1;
    ValueId last = anchor;
    for (ValueId next = anchor;; next = consumers.extract(consumers.begin()).value()) {
      const Binding& binding = graph_[next];
      if (next != anchor && (members_[next].group != kNone || !continues(graph_[anchor], binding))) break;
      int64_t nodes = costs_[next].nodes;
      for (size_t n = 0; n < binding.inputs.size(); ++n) {
        const auto member = inlined_nodes.find(binding.inputs[n]);
        if (member == inlined_nodes.end()) continue;
        nodes += costs_[next].loads[n] * member->second;
        --open_uses;
      }
      buffers += added_buffers(next);
      if (nodes > kMaxInlinedNodes || buffers > kMaxBuffers) break;
      inlined_nodes[next] = is_anchor(binding.pattern) ? 1 : nodes;
      if (open_uses == 0) last = next;
      open_uses += uses_[next];
      if (std::ssize(inlined_nodes) == kMaxMembers || uses_[next] > kMaxMembers) break;
      for (const Use& use : users_[next]) consumers.insert(use.user);
      if (consumers.empty()) break;
    }
    join(anchor, last);
    for (const auto& member : inlined_nodes) {
      if (member.first > anchor && member.first <= last) join(member.first, last);
    }
  }

  bool can_inline(const Binding& producer, ValueId consumer) const {
    const Binding& user = graph_[consumer];
    if (user.compound || user.pattern == Pattern::Window) return false;
    // A reshape that stands alone costs nothing, and leaves plain subscripts on both its sides.
    if (user.pattern == Pattern::Reshape && members_[consumer].group == consumer) return false;
    if (producer.pattern == Pattern::Reshape) {
      return graph_[producer.inputs[0]].pattern == Pattern::View && uses_[producer.inputs[0]] == 1;
    }
    if (producer.pattern == Pattern::View) return true;
    if (user.pattern != Pattern::Elementwise && user.pattern != Pattern::Reduction) return false;
    const Binding& domain = user.pattern == Pattern::Reduction ? graph_[user.inputs[0]] : user;
    return same_size(element_count(producer.shape()), element_count(domain.shape()));
  }

  /// Puts a value that no epilogue took in the group of all its users, or else in one of its own.
  void place(ValueId value) {
    const Binding& binding = graph_[value];
    if (!binding.result.definition()) return;
    Member& member = members_[value];
    const std::vector<Use>& users = users_[value];
    const ValueId group = users.empty() ? kNone : members_[users.front().user].group;
    int64_t copies = 0;
    int64_t subscripts = 0;
    bool joins = member.group == kNone && !users.empty() && std::ssize(users) == uses_[value];
    for (const auto& [user, position] : users) {
      copies += (is_anchor(graph_[user].pattern) ? 1 : members_[user].copies) * costs_[user].loads[position];
      subscripts = std::max(subscripts, members_[user].subscripts);
      joins = joins && members_[user].group == group && can_inline(binding, user);
    }
    const int64_t own_subscripts =
        binding.pattern == Pattern::Elementwise || is_anchor(binding.pattern) ? 0 : 1;
    if (joins && std::ssize(groups_[group].members) < kMaxMembers &&
        groups_[group].nodes + copies * costs_[value].nodes <= kMaxInlinedNodes &&
        groups_[group].buffers + added_buffers(value) <= kMaxBuffers &&
        subscripts + own_subscripts <= kMaxNestedSubscripts) {
      join(value, group);
    } else if (member.group == kNone) {
      join(value, value);
    }
    const bool is_last = member.group == value;
    member.copies = is_last || is_anchor(binding.pattern) ? 1 : copies;
    member.subscripts = (is_last ? 0 : subscripts) + own_subscripts;
    groups_[member.group].nodes += member.copies * costs_[value].nodes;
  }

  const Graph& graph_;
  std::vector<int64_t> uses_;
  std::vector<std::vector<Use>> users_;
  std::vector<Cost> costs_;
  std::vector<Member> members_;
  std::vector<Group> groups_;
};

}  // namespace

Graph fuse(const Graph& graph) {
  const Grouping grouping(graph);
  Graph fused = graph;
  for (ValueId value = 0; value < graph.size(); ++value) {
    const std::vector<ValueId> members = grouping.group(value);
    if (!members.empty() && graph[value].pattern != Pattern::Reshape)
      fused.bindings[value] = compose(graph, members);
  }
  return remove_dead_code(std::move(fused));
}

}  // namespace tw
