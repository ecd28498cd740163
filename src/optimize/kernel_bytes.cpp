#include "optimize/kernel_bytes.h"

#include <nlohmann/json.hpp>

#include "interp/archive.h"
#include "support/error.h"

namespace tw {
namespace {

using Json = nlohmann::json;

std::string to_bytes(const Json& value) {
  std::string bytes;
  Json::to_cbor(value, bytes);
  return bytes;
}

Json write_layout(const IndexMap& layout) {
  return interp::write_archive({.scalars = layout.inputs, .attributes = {{"", layout.outputs, true}}});
}

IndexMap read_layout(const Json& text) {
  const PrimFunc holder = interp::read_archive(text.get<std::string>());
  return {holder.scalars, holder.attributes.at(0).values};
}

Json write_target(const Target& target) {
  return {to_string(target), target.l1_bytes, target.l2_bytes, target.cache_line_bytes};
}

Target read_target(const Json& fields) {
  Target target = parse_target(fields.at(0).get<std::string>());
  target.l1_bytes = fields.at(1);
  target.l2_bytes = fields.at(2);
  target.cache_line_bytes = fields.at(3);
  return target;
}

}  // namespace

std::string pack(const KernelJob& job) {
  const Json target = write_target(job.target);
  if (read_target(target) != job.target) return {};
  Json storage = Json::array();
  for (const auto& [layout, is_constant, is_texture] : job.source.storage)
    storage.push_back({write_layout(layout), is_constant, is_texture});
  return to_bytes({{"func", interp::write_archive(job.source.func)},
                   {"storage", storage},
                   {"symbol", job.symbol},
                   {"target", target},
                   {"record", job.record}});
}

KernelJob unpack_job(std::string_view bytes) {
  const Json all = Json::from_cbor(bytes);
  KernelJob job{{interp::read_archive(all.at("func").get<std::string>())},
                all.at("symbol"),
                read_target(all.at("target")),
                all.at("record").get<Decisions>()};
  for (const Json& each : all.at("storage"))
    job.source.storage.push_back({read_layout(each.at(0)), each.at(1), each.at(2)});
  return job;
}

std::string pack(const BuiltKernel& kernel) {
  Json all = {{"trace", kernel.trace},
              {"notes", kernel.notes},
              {"llvm_imports", kernel.unit.llvm_imports},
              {"c_imports", kernel.unit.c_imports},
              {"object", Json::binary({kernel.object.begin(), kernel.object.end()})}};
  for (const IndexMap& layout : kernel.layouts) all["layouts"].push_back(write_layout(layout));
  for (const Scope& scope : kernel.scopes) all["scopes"].push_back(to_string(scope));
  for (const auto& [name, options, usual, taken, saves] : kernel.choices)
    all["choices"].push_back({name, options, usual, taken, saves});
  for (const PrimFunc& func : kernel.unit.functions) all["functions"].push_back(interp::write_archive(func));
  return to_bytes(all);
}

BuiltKernel unpack_kernel(std::string_view bytes) {
  Json all = Json::from_cbor(bytes);
  const Json::binary_t& object = all.at("object").get_binary();
  BuiltKernel kernel{.trace = all.at("trace"),
                     .notes = all.at("notes"),
                     .unit = {.llvm_imports = all.at("llvm_imports"), .c_imports = all.at("c_imports")},
                     .object = {object.begin(), object.end()}};
  for (const Json& layout : all["layouts"]) kernel.layouts.push_back(read_layout(layout));
  for (const Json& scope : all["scopes"]) kernel.scopes.push_back(parse_scope(scope.get<std::string>()));
  for (const Json& each : all["choices"])
    kernel.choices.push_back({each.at(0), each.at(1), each.at(2), each.at(3), each.at(4)});
  for (const Json& func : all["functions"])
    kernel.unit.functions.push_back(interp::read_archive(func.get<std::string>()));
  return kernel;
}

}  // namespace tw
