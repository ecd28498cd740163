#include "runtime/gpu/code.h"

#include <map>
#include <sstream>

#include "runtime/error.h"

namespace tw::runtime {
namespace {

using format::GpuParameter;

struct Malformed {};

void expect(bool holds) {
  if (!holds) throw Malformed();
}

template <class T>
Table<T> table_at(Table<char> bytes, format::Range range) {
  Table<T> table;
  expect(locate(bytes, range, table));
  return table;
}

std::string_view text_at(Table<char> bytes, format::Range range) {
  return {table_at<char>(bytes, range).data, range.size};
}

KernelCode read_kernel(Table<char> bytes, const format::GpuPart& part, const format::GpuKernel& record,
                       const char* name) {
  const auto parameters = table_at<GpuParameter>(bytes, part.parameters);
  const auto messages = table_at<format::Range>(bytes, part.messages);
  expect(parameters.has(record.parameters) && messages.has(record.messages));
  KernelCode kernel{name,
                    text_at(bytes, record.code),
                    text_at(bytes, record.portable_code),
                    std::to_array(record.threads),
                    record.shared_bytes,
                    {parameters.data + record.parameters.first, record.parameters.count}};
  for (const format::Range& message : messages.slice(record.messages))
    kernel.messages.emplace_back(text_at(bytes, message));
  for (const GpuParameter& parameter : kernel.parameters)
    expect(parameter.dtype.bits >= 8 &&
           (parameter.kind <= GpuParameter::Ticket ||
            (parameter.kind == GpuParameter::TensorMap && parameter.image_width > 0 &&
             !kernel.portable_code.empty() && kernel.parameters[0].kind == GpuParameter::Buffer)));
  return kernel;
}

size_t argument_count(const KernelCode& kernel) {
  size_t count = 1;
  for (const GpuParameter& parameter : kernel.parameters)
    count += parameter.kind < GpuParameter::Scalar ? 2 : parameter.kind == GpuParameter::Scalar ? 1 : 0;
  return count;
}

/// Returns its size.
size_t add_part(GpuCode& code, Table<char> bytes) {
  const format::GpuPart& part = table_at<format::GpuPart>(bytes, {0, sizeof(format::GpuPart)})[0];
  expect(part.size >= sizeof part && part.size % TW_ALIGNMENT == 0 && part.size <= bytes.size);
  auto& [host, first] = code.parts.emplace_back(ArtifactView(), code.kernels.size());
  const auto kernels = table_at<format::GpuKernel>(bytes, part.kernels);
  Failure failure;
  expect(part.host.offset % TW_ALIGNMENT == 0 &&
         read_artifact(table_at<char>(bytes, part.host), host, failure));
  expect(host.kernels.size == kernels.size);
  for (size_t n = 0; n < kernels.size; ++n)
    code.kernels.push_back(read_kernel(bytes, part, kernels[n], host.text(host.kernels[n])));
  for (const format::Entry& entry : host.entries) {
    for (const auto& [op, a, b, c, d] : host.instructions.slice(entry.instructions))
      expect(op != format::Op::Call || d == argument_count(code.kernels[first + a]));
  }
  std::istringstream needs(std::string(text_at(bytes, part.needs)));
  for (std::string feature; std::getline(needs, feature, ',');) code.needs.insert(feature);
  return part.size;
}

}  // namespace

int32_t device_type_of(const ArtifactView& artifact) {
  for (const auto& [name, type] : format::kGpuApis) {
    if (artifact.variants.size > 0 && artifact.text(artifact.variants[0].triple) == name) return type;
  }
  return TW_DEVICE_CPU;
}

GpuCode::GpuCode(const ArtifactView& artifact, const std::string& name) try {
  const Table<char> library = artifact.library(artifact.variants[0]);
  expect(artifact.variants[0].library.offset % alignof(format::GpuPart) == 0);
  for (size_t at = 0; at < library.size;) at += add_part(*this, library.slice(at, library.size - at));

  std::map<std::string_view, Entry> by_name;
  for (size_t part = 0; part < parts.size(); ++part) {
    const ArtifactView& host = parts[part].host;
    for (size_t entry = 0; entry < host.entries.size; ++entry)
      by_name[host.text(host.entries[entry].name)] = {part, entry};
  }
  for (const format::Text symbol : artifact.kernels) {
    expect(by_name.contains(artifact.text(symbol)));
    entries.push_back(by_name.at(artifact.text(symbol)));
  }
} catch (const Malformed&) {
  throw Error(TW_ERROR_ARTIFACT, name + " has malformed code for its GPU");
}

}  // namespace tw::runtime
