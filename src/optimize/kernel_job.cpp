#include "optimize/kernel_job.h"

#include <algorithm>

#include "codegen/backend.h"
#include "ir/equality.h"
#include "ir/printer.h"
#include "optimize/given_kernel.h"
#include "runtime/core/checksum.h"
#include "support/error.h"

namespace tw {
namespace {

ScheduledKernel schedule_exactly(const KernelSource& source, const Target& target, const Decisions& record) {
  ScheduledKernel kernel = source.schedule(target, record);
  for (const auto& [name, value] : record) {
    const auto choice = std::ranges::find(kernel.choices, name, &Choice::name);
    if (choice == kernel.choices.end() || choice->taken != value)
      fail(ErrorKind::Schedule, "the rules do not offer {} = {}", name, value);
  }
  return kernel;
}

/// What `make` gives for `record`, or failing that, for none.
template <class Make>
auto with_record_or_note(const Decisions& record, const Make& make) {
  std::string reason;
  try {
    return make(record);
  } catch (const Error& error) {
    if (record.empty()) throw;
    reason = error.what();
  }
  auto kernel = make(Decisions());
  kernel.notes.push_back(std::string(kSkippedRecord) + reason.substr(0, reason.find('\n')));
  return kernel;
}

}  // namespace

bool KernelSource::operator==(const KernelSource& other) const {
  const auto same = [](const Storage& a, const Storage& b) {
    return a.is_constant == b.is_constant && a.is_texture == b.is_texture && equal(a.layout, b.layout);
  };
  return std::ranges::equal(storage, other.storage, same) && equal(func, other.func);
}

std::string KernelSource::key() const {
  PrimFunc nameless = func;
  nameless.name = "kernel";
  std::string text = to_string(nameless);
  for (const Storage& each : storage)
    text += fmt::format("{} {} {}\n", to_string(each.layout), each.is_constant, each.is_texture);
  return fmt::format("{:016x}", format::checksum(text.data(), text.size()));
}

Decisions KernelSource::decisions_in(const Records& records) const {
  const auto found = records.empty() ? records.end() : records.find(key());
  return found == records.end() ? Decisions() : found->second;
}

ScheduledKernel KernelSource::schedule(const Target& target, const Decisions& decisions) const {
  return storage.empty() ? prepare_given_kernel(func, target, true, decisions)
                         : autoschedule(func, target, storage, decisions);
}

ScheduledKernel KernelSource::follow(const Target& target, const Decisions& record) const {
  return with_record_or_note(
      record, [&](const Decisions& decisions) { return schedule_exactly(*this, target, decisions); });
}

BuiltKernel KernelJob::build() const {
  return with_record_or_note(record, [&](const Decisions& decisions) {
    ScheduledKernel scheduled = schedule_exactly(source, target, decisions);
    BuiltKernel built{.layouts = std::move(scheduled.layouts),
                      .trace = std::move(scheduled.trace),
                      .notes = std::move(scheduled.notes),
                      .choices = std::move(scheduled.choices)};
    for (const Buffer& buffer : scheduled.func.buffers) built.scopes.push_back(buffer->scope);
    add_function(built.unit, scheduled.func, symbol, target, built.notes);
    built.object = generate(built.unit, target, Output::Object);
    return built;
  });
}

}  // namespace tw
