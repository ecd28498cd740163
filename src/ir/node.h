// The handle behind every expression, statement and buffer.
//
// A node is a plain struct that lists its fields once, in TW_NODE. Walking, rebuilding, equality and hashing
// derive from that list. Converting the struct to its handle freezes it:
//
//   For shorter = *stmt.as<For>();
//   shorter.extent = 4;
//   Stmt result = shorter;
#pragma once

#include <atomic>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/type.h"

namespace tw {

// clang-format off
#define TW_EXPR_NODES(X) \
  X(IntImm) X(FloatImm) X(Variable) X(Cast) X(Binary) X(Call) X(Select) X(Load) X(Checked) X(Ramp) X(Broadcast) \
  X(ReduceLanes) X(Shuffle) X(Reinterpret) X(StringImm) X(Offset) X(Address) X(Extern)
#define TW_STMT_NODES(X) \
  X(Store) X(Prefetch) X(Assert) X(Evaluate) X(Barrier) X(Seq) X(If) X(For) X(While) X(Let) X(Allocate) X(Block) \
  X(Tensorized)
// clang-format on

enum class NodeKind : uint8_t {
#define TW_KIND(Name) Name,
  TW_EXPR_NODES(TW_KIND) TW_STMT_NODES(TW_KIND)
#undef TW_KIND
      BufferInfo,
};

constexpr bool is_expression(NodeKind kind) { return kind < NodeKind::Store; }

#define TW_FIELDS(...)                            \
  auto fields() { return std::tie(__VA_ARGS__); } \
  auto fields() const { return std::tie(__VA_ARGS__); }

#define TW_NODE(HandleType, Name, ...)              \
  using Handle = HandleType;                        \
  static constexpr NodeKind kKind = NodeKind::Name; \
  TW_FIELDS(__VA_ARGS__)

template <class T, class Handle>
concept NodeOf = std::is_same_v<typename T::Handle, Handle>;

/// A counted pointer to an immutable node, or null. Safe to share between threads.
class Node {
 public:
  Node() = default;
  Node(const Node& other) : object_(other.object_) {
    if (object_) object_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Node(Node&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Node& operator=(Node other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Node() {
    if (object_) release();
  }

  explicit operator bool() const { return object_ != nullptr; }
  NodeKind kind() const { return object_->kind; }
  bool same_as(const Node& other) const { return object_ == other.object_; }
  const void* address() const { return object_; }
  /// Larger for a variable or buffer that was made later: an order that does not depend on addresses.
  uint64_t serial() const { return object_->serial; }

  /// The node if it is a T, and otherwise (or for a null handle) null.
  template <class T>
  const T* as() const {
    return object_ && object_->kind == T::kKind ? &static_cast<const Box<T>*>(object_)->value : nullptr;
  }

 protected:
  template <class T>
  Node(T value, DataType type) : object_(new Box<T>(std::move(value), type)) {}
  DataType cached_type() const { return object_->type; }

 private:
  struct Object {
    Object(NodeKind node_kind, DataType node_type) : kind(node_kind), type(node_type) {}
    virtual ~Object() = default;
    std::atomic<uint32_t> references = 1;
    NodeKind kind;
    DataType type;
    uint64_t serial = kind == NodeKind::Variable || kind == NodeKind::BufferInfo ? next_serial() : 0;
  };
  template <class T>
  struct Box final : Object {
    Box(T&& node, DataType node_type) : Object(T::kKind, node_type), value(std::move(node)) {}
    T value;
  };

  static uint64_t next_serial();
  void release();

  Object* object_ = nullptr;
};

struct ByIdentity {
  size_t operator()(const Node& node) const { return reinterpret_cast<uintptr_t>(node.address()) >> 4U; }
  bool operator()(const Node& a, const Node& b) const { return a.same_as(b); }
};

/// For look-up only: the order of iteration differs from run to run, and must not reach any output.
template <class Key, class Value>
using NodeMap = std::unordered_map<Key, Value, ByIdentity, ByIdentity>;
template <class Key>
using NodeSet = std::unordered_set<Key, ByIdentity, ByIdentity>;

}  // namespace tw
