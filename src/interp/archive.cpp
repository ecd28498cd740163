// Numbers are decimal, and end in a space. A list or a text is its length and then its items. A node is 0 for
// null, the number of one that came before, or -1 and then its kind and its fields.
#include "interp/archive.h"

#include <bit>
#include <charconv>

#include "ir/reflect.h"

namespace tw::interp {
namespace {

#define TW_NAME(Name) #Name " "
constexpr std::string_view kHeader = TW_EXPR_NODES(TW_NAME) TW_STMT_NODES(TW_NAME);
#undef TW_NAME

/// Hands `io` all that `value` holds, whether `io` reads or writes.
template <class Io, class T>
void transfer(Io& io, T& value) {
  if constexpr (std::is_base_of_v<Node, T>) {
    io.node(value);
  } else if constexpr (std::is_same_v<T, PrimFunc>) {
    std::apply([&](auto&... field) { (transfer(io, field), ...); },
               std::tie(value.name, value.buffers, value.scalars, value.body));
  } else if constexpr (HasFields<T>) {
    if constexpr (std::is_same_v<T, Variable> || std::is_same_v<T, BufferInfo>) transfer(io, value.name);
    std::apply([&](auto&... field) { (transfer(io, field), ...); }, value.fields());
  } else if constexpr (std::is_same_v<T, std::string> || List<T>) {
    value.resize(io.number(std::ssize(value)));
    for (auto& item : value) transfer(io, item);
  } else if constexpr (std::is_same_v<T, DataType>) {
    std::apply([&](auto&... field) { (transfer(io, field), ...); },
               std::tie(value.code, value.bits, value.lanes));
  } else if constexpr (std::is_same_v<T, double>) {
    value = std::bit_cast<double>(io.number(std::bit_cast<int64_t>(value)));
  } else {
    value = static_cast<T>(io.number(static_cast<int64_t>(value)));
  }
}

struct Writer {
  std::string text{kHeader};
  NodeMap<Node, int64_t> numbers;

  int64_t number(int64_t value) {
    text.append(std::to_string(value)).push_back(' ');
    return value;
  }

  void node(const Node& node) {
    const auto known = numbers.find(node);
    if (number(!node ? 0 : known != numbers.end() ? known->second : -1) >= 0) return;
    number(static_cast<int64_t>(node.kind()));
    switch (node.kind()) {
#define TW_WRITE(Name) \
  case NodeKind::Name: fields(*node.as<Name>()); break;
      TW_EXPR_NODES(TW_WRITE) TW_STMT_NODES(TW_WRITE) TW_WRITE(BufferInfo)
#undef TW_WRITE
    }
    numbers.emplace(node, std::ssize(numbers) + 1);
  }

  template <class T>
  [[gnu::noinline]] void fields(T copy) {
    transfer(*this, copy);
  }
};

struct Reader {
  std::string_view text;
  std::vector<std::tuple<Expr, Stmt, Buffer>> nodes{1};

  static void expect(bool holds) {
    require(holds, "the function was saved for the interpreter of another version; build it again");
  }

  int64_t number(int64_t = 0) {
    int64_t value = 0;
    const char* end = std::from_chars(text.begin(), text.end(), value).ptr;
    expect(end != text.begin() && end != text.end());
    text = {end + 1, text.end()};
    return value;
  }

  template <class Handle>
  void node(Handle& handle) {
    const int64_t known = number();
    expect(known < std::ssize(nodes));
    if (known < 0) read_node();
    const auto& found = known < 0 ? nodes.back() : nodes[known];
    if constexpr (std::is_same_v<Handle, Var>) {
      handle = Var::from(std::get<Expr>(found));
    } else {
      handle = std::get<Handle>(found);
    }
  }

  void read_node() {
    switch (static_cast<NodeKind>(number())) {
#define TW_READ(Name) \
  case NodeKind::Name: return fields<Name>();
      TW_EXPR_NODES(TW_READ) TW_STMT_NODES(TW_READ) TW_READ(BufferInfo)
#undef TW_READ
    }
    expect(false);
  }

  template <class T>
  [[gnu::noinline]] void fields() {
    T value{};
    transfer(*this, value);
    std::get<typename T::Handle>(nodes.emplace_back()) = value;
  }
};

}  // namespace

std::string write_archive(const PrimFunc& func) {
  Writer writer;
  writer.fields(func);
  writer.fields(func.scalar_positions);
  writer.fields(func.attributes);
  return writer.text;
}

PrimFunc read_archive(std::string_view text) {
  Reader::expect(text.starts_with(kHeader));
  Reader reader{text.substr(kHeader.size())};
  PrimFunc func;
  transfer(reader, func);
  if (reader.text.empty()) return func;  // The first release wrote no more.
  transfer(reader, func.scalar_positions);
  transfer(reader, func.attributes);
  return func;
}

}  // namespace tw::interp
