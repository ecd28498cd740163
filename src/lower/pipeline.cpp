#include "lower/pipeline.h"

#include <algorithm>
#include <numeric>

#include "ir/rename.h"
#include "ir/view.h"
#include "ir/visit.h"
#include "lower/gpu/instructions.h"
#include "support/error.h"
#include "tilewright/abi.h"

namespace tw {
namespace {

constexpr int64_t kMostStages = 16;
constexpr std::string_view kPrefix = "software_pipeline_";

/// A GPU's instructions touch only what their arguments name.
bool calls_out(const Stmt& stmt) {
  return has_effects(
      rewrite_exprs(stmt, [](const Expr& e) { return as_instruction(e) ? make_int(e.dtype(), 0) : e; }));
}

bool is_pipelined(const Stmt& stmt) {
  return stmt.as<For>() && find_annotation(stmt.as<For>()->annotations, "software_pipeline_stage");
}

Stmt as_one_step(const Stmt& stmt) { return For{Var("once"), 1, LoopMode::Serial, stmt}; }

Stmt as_whole_steps(const Stmt& body) {
  return body.as<Seq>() || body.as<Allocate>() ? map_children(body, &as_whole_steps) : as_one_step(body);
}

Stmt rewrite(const Stmt& stmt, const Analyzer& facts, FunctionRef<Stmt(Pipeline&, const Analyzer&)> build) {
  Stmt inner = map_children_with_facts(
      stmt, facts, [&](const Stmt& child, const Analyzer& inside) { return rewrite(child, inside, build); });
  if (!is_pipelined(inner)) return inner;
  Pipeline pipeline(*inner.as<For>());
  return as_one_step(build(pipeline, facts));
}

}  // namespace

Pipeline::Pipeline(const For& pipelined) : loop(pipelined) {
  const std::vector<Stmt> stmts = spread(loop.body, own);
  const std::vector<int64_t> stages = numbers("stage");
  const std::vector<int64_t> asynchronous = numbers("async_stages");
  std::vector<int64_t> order(stmts.size());
  std::iota(order.begin(), order.end(), 0);
  const std::vector<int64_t> places = numbers("order").empty() ? order : numbers("order");
  check(loop.mode == LoopMode::Serial && !reads_memory(loop.extent),
        "it is not serial, or reads its extent from memory");
  check(!holds_any(loop.body, NodeKind::Barrier), "it holds a barrier");
  check(stages.size() == stmts.size(),
        fmt::format("it has {} statements, but {} stages are given", stmts.size(), stages.size()));
  check(std::ranges::is_permutation(places, order), "the order must give each statement a place, from 0 up");
  for (size_t n = 0; n < stmts.size(); ++n)
    steps.push_back({stmts[n], stages[n], places[n], std::ranges::count(asynchronous, stages[n]) > 0});
  check_dependences();
}

void Pipeline::check(bool holds, const std::string& reason) const {
  if (!holds) fail(ErrorKind::Schedule, "cannot pipeline the loop `{}`: {}", loop.var, reason);
}

std::vector<int64_t> Pipeline::numbers(std::string_view name) const {
  const Annotation* note = find_annotation(loop.annotations, std::string(kPrefix).append(name));
  std::vector<int64_t> found;
  for (const Expr& value : note ? note->values : std::vector<Expr>())
    found.push_back(const_int(value).value_or(-1));
  const int64_t limit = name == "order" ? INT64_MAX : kMostStages;
  check(std::ranges::all_of(found, [&](int64_t n) { return n >= 0 && n < limit; }),
        fmt::format("a stage is a number from 0 to {}, and a place one from 0 up", kMostStages - 1));
  return found;
}

std::vector<Buffer> Pipeline::conflicts(const Step& a, const Step& b) {
  std::vector<Buffer> found = free_buffers(a.stmt);
  std::erase_if(found, [&](const Buffer& buffer) {
    return !touches(b.stmt, buffer) || !contains(buffers_written(seq({a.stmt, b.stmt})), buffer);
  });
  return found;
}

void Pipeline::check_dependences() const {
  for (const Buffer& buffer : own) {
    check(is_flat(buffer) && !uses(buffer->shape[0], loop.var) && !reads_memory(buffer->shape[0]),
          fmt::format("the size of {} changes from one iteration to the next", buffer->name));
  }
  for (size_t second = 0; second < steps.size(); ++second) {
    for (size_t first = 0; first < second; ++first) {
      const Step& a = steps[first];
      const Step& b = steps[second];
      const bool stay_together = a.stage == b.stage && a.place < b.place;
      check(stay_together || !calls_out(a.stmt) || !calls_out(b.stmt),
            fmt::format("statements {} and {} both make calls, so they must keep their stage and order",
                        first, second));
      for (const Buffer& buffer : conflicts(a, b)) {
        check(stay_together || contains(own, buffer),
              fmt::format("statements {} and {} share {}, which outlives an iteration, so they must keep "
                          "their stage and order",
                          first, second, buffer->name));
        check(stay_together || a.stage < b.stage,
              fmt::format("statement {} must follow statement {}, with which it shares {}", second, first,
                          buffer->name));
      }
    }
  }
}

bool Pipeline::shares_outer_buffer(const Step& step) const {
  return std::ranges::any_of(steps, [&](const Step& other) {
    return &other != &step && std::ranges::any_of(conflicts(step, other), [&](const Buffer& buffer) {
      return !contains(own, buffer);
    });
  });
}

int64_t Pipeline::copies_of(const Buffer& buffer) const {
  int64_t first = kMostStages;
  int64_t last = 0;
  for (const Step& step : steps) {
    if (!touches(step.stmt, buffer)) continue;
    first = std::min(first, step.stage);
    last = std::max(last, step.stage + (step.is_async && contains(buffers_read(step.stmt), buffer) ? 1 : 0));
  }
  return std::max<int64_t>(last - first + 1, 1);
}

int64_t Pipeline::last_stage() const { return std::ranges::max(steps, {}, &Step::stage).stage; }

std::vector<Buffer> Pipeline::multiply_buffers() {
  std::vector<Buffer> multiplied;
  for (const Buffer& buffer : own) {
    // Each copy starts as well aligned as the first.
    const int64_t unit = std::max<int64_t>(TW_ALIGNMENT, buffer->alignment) / buffer->dtype.bytes();
    const Expr size = simplify(ceil_div(buffer->shape[0], unit) * unit);
    multiplied.push_back(flat_buffer(buffer, size * copies_of(buffer), false));
    parts_[buffer] = {multiplied.back(), loop.var % copies_of(buffer) * size};
  }
  return multiplied;
}

Stmt Pipeline::in_turn(const Step& step) const {
  const Expr iteration = loop.var - step.stage;
  return If{iteration >= 0 && iteration < loop.extent,
            substitute_with_buffers(relocate(step.stmt, parts_), {{loop.var, iteration}})};
}

For Pipeline::turns(const Expr& first, const Expr& count, const Stmt& turn) const {
  For result{loop.var, count, LoopMode::Serial, substitute_with_buffers(turn, {{loop.var, loop.var + first}}),
             loop.annotations};
  std::erase_if(result.annotations, [](const Annotation& note) { return note.key.starts_with(kPrefix); });
  return result;
}

Stmt keep_steps_whole(const Stmt& root) {
  return rewrite_bottom_up(
      root, [](const Stmt& stmt) { return is_pipelined(stmt) ? map_children(stmt, &as_whole_steps) : stmt; });
}

Stmt map_pipelines(const Stmt& root, const Analyzer& facts,
                   FunctionRef<Stmt(Pipeline&, const Analyzer&)> build) {
  return any_stmt(root, &is_pipelined) ? rewrite(root, facts, build) : root;
}

}  // namespace tw
