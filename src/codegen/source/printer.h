// Prints lowered functions in a language of C's family. A dialect derives from `SourcePrinter`, and says how
// types, scalar operations, memory, threads, calls and failures are spelled.
//
// A vector is computed in a loop over its lanes, so its text is that of one lane, in terms of `kLane`.
// Whatever needs statements of its own is printed first, into a temporary.
#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "codegen/source/names.h"
#include "ir/stmt.h"
#include "support/error.h"
#include "support/function_ref.h"
#include "support/text.h"

namespace tw::codegen {

class SourcePrinter {
 public:
  SourcePrinter() = default;
  SourcePrinter(const SourcePrinter&) = delete;
  SourcePrinter& operator=(const SourcePrinter&) = delete;
  virtual ~SourcePrinter() = default;

 protected:
  using Text = std::string;
  static constexpr const char* kLane = "lane";

  // One lane. In each, `type` is that of the operands.
  virtual Text type_name(DataType type) const = 0;
  virtual Text constant(const Expr& value) = 0;
  virtual Text apply(BinaryOp op, DataType type, const Text& a, const Text& b) = 0;
  virtual Text apply(Intrinsic op, DataType type, const std::vector<Text>& args) = 0;
  virtual Text convert(DataType type, DataType to, const Text& value) = 0;
  /// Between how an element lies in memory and how it is computed with.
  virtual Text from_memory(DataType type, const Text& stored) = 0;
  virtual Text to_memory(DataType type, const Text& value) = 0;

  // These may print statements.
  virtual Text reinterpret(const Reinterpret& e) = 0;
  /// A result that is not used need not exist.
  virtual Text call(const Extern& e, bool is_used) = 0;
  virtual void fail_with(const std::string& message, const std::vector<Text>& values) = 0;
  virtual void prefetch(const Text& address) = 0;
  virtual void barrier(ScopeRank rank) = 0;
  /// Declares the buffer under the name that it has, around what `body` prints.
  virtual void allocate(const Buffer& buffer, FunctionRef<void()> body) = 0;
  /// Prints a loop that is not serial.
  virtual void share_out(const For& loop, const Text& extent) = 0;

  // A dialect may do better than these.
  /// `op` divides integers, and `divisor` is positive.
  virtual Text divide(BinaryOp op, DataType type, const Text& a, const Text& b, int64_t divisor);
  virtual Text read(const Load& e);
  virtual void write(const Store& s);
  /// What goes before a loop to have it unrolled, with its line's end.
  virtual Text unroll_hint() const { return ""; }
  /// `kLane`, as the subscript of an array.
  virtual Text lane_subscript() const { return kLane; }
  /// Whether `fail_with` leaves the function.
  virtual bool stops_on_failure() const { return true; }

  /// One lane of a load, from the text of its element's value.
  Text masked(const Load& e, const Text& value);
  /// Text for an operand of a store that is right even after some lanes have been written.
  Text settled(const Store& s, const Expr& operand);
  /// Text for `expr` that is free to repeat, and that no store changes.
  Text once(const Expr& expr);
  Text subscript(const std::vector<Expr>& indices) { return indices.empty() ? "0" : print(indices[0]); }

  void print(const Stmt& stmt);
  Text print(const Expr& expr);
  /// Prints `loop` for [begin, end).
  void print_loop(const For& loop, const Text& begin, const Text& end);

  /// Evaluates `value` here, into a new temporary. Returns its name; a vector's is that of an array.
  Text keep(DataType type, const Text& value);
  Text lane_of(DataType type, const Text& name) const;
  /// Prints `statement` for each lane of `type`.
  void for_lanes(DataType type, const Text& statement);

  template <class... Args>
  void line(fmt::format_string<const Args&...> format, const Args&... args) {
    code_.append(size_t{2} * depth_, ' ').append(fmt::vformat(format, fmt::make_format_args(args...))) +=
        '\n';
  }
  /// Prints `head`, and then `body` in braces.
  void block(const Text& head, FunctionRef<void()> body);
  /// What `body` prints, which is left out of the code.
  Text aside(int depth, FunctionRef<void()> body);

  const Text& define(const Node& node);
  const Text& name_of(const Node& node) const { return bound_.at(node); }
  Text temporary() { return fmt::format("t{}", ++temporaries_); }

 private:
  Text print(const IntImm& e) { return constant(e); }
  Text print(const FloatImm& e) { return constant(e); }
  Text print(const StringImm& e) { return constant(e); }
  Text print(const Cast& e) { return convert(e.value.dtype().element(), e.dtype.element(), print(e.value)); }
  Text print(const Binary& e);
  Text print(const Call& e);
  Text print(const Select& e);
  Text print(const Load& e) { return read(e); }
  Text print(const Checked& e);
  Text print(const Ramp& e);
  Text print(const Broadcast& e) { return once(e.value); }
  Text print(const ReduceLanes& e);
  Text print(const Shuffle& e);
  Text print(const Reinterpret& e) { return reinterpret(e); }
  Text print(const Offset& e) { return subscript(e.indices); }
  Text print(const Address& e) { return fmt::format("({} + {})", name_of(e.buffer), print(e.offset)); }
  Text print(const Extern& e) { return call(e, true); }

  void print(const Store& s) { write(s); }
  void print(const Prefetch& s) { prefetch(fmt::format("{} + {}", name_of(s.buffer), subscript(s.indices))); }
  void print(const Assert& s);
  void print(const Evaluate& s);
  void print(const Barrier& s) { barrier(s.rank); }
  void print(const Seq& s);
  void print(const If& s);
  void print(const For& s);
  void print(const While& s);
  void print(const Let& s);
  void print(const Allocate& s, size_t done = 0);
  // Lowering leaves neither.
  static void print(const Block&) { TW_UNREACHABLE(); }
  static void print(const Tensorized&) { TW_UNREACHABLE(); }

  void declare(DataType type, const Text& name);

  Text code_;
  int depth_ = 0;
  int64_t temporaries_ = 0;
  bool has_calls_ = false;  ///< Whether the statement in hand makes a call that may write memory.
  Names names_;
  NodeMap<Node, Text> bound_;
};

}  // namespace tw::codegen
