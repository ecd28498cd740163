#include "runtime/gpu/batch.h"

#include <unistd.h>

#include <bit>
#include <cstring>
#include <utility>

#include "runtime/core/failure.h"
#include "runtime/error.h"

namespace tw::runtime {
namespace {

using format::GpuParameter;

/// The status comes and goes through the start of the staging memory.
constexpr int64_t kStatusRoom = 1024;
static_assert(sizeof(format::GpuStatus) <= kStatusRoom);

/// A long loop is sent in parts, which bounds the memory that its commands take.
constexpr size_t kMostCommands = 4096;

/// A float comes as a float64, and goes to a kernel as one only if that is its type.
uint64_t bits_of(TwDataType dtype, TwValue value) {
  const bool is_float = dtype.code == TW_TYPE_FLOAT || dtype.code == TW_TYPE_BFLOAT;
  return is_float && dtype.bits < 64 ? std::bit_cast<uint32_t>(static_cast<float>(value.as.float64))
                                     : value.as.int64;
}

int64_t texels_in(int64_t bytes, const GpuParameter& image) { return bytes / (image.dtype.bits / 8) / 4; }

}  // namespace

Batch::Batch(Gpu& gpu, bool is_timed)
    : gpu_(gpu), driver_(gpu.driver()), is_timed_(is_timed), staged_(kStatusRoom) {
  if (gpu.process_ != getpid())
    throw Error(TW_ERROR_EXECUTION, gpu.name() + " was opened before this process was forked");
  lock_ = std::unique_lock(gpu.batch_mutex_);
}

Place Batch::place_of(const void* address, int64_t bytes, const GpuParameter* image) {
  const auto [allocation, offset] = gpu_.find(address);
  if (!allocation && gpu_.id().type == TW_DEVICE_CUDA) return {nullptr, offset, bytes};
  if (!allocation || bytes > allocation->bytes - offset)
    throw Error(TW_ERROR_INPUT, "a tensor does not lie within memory that was allocated on " + gpu_.name());
  if (allocation->constants) return constant_part(*allocation, offset, bytes, image);
  if (allocation->memory->is_image() && offset != 0)
    throw Error(TW_ERROR_INPUT, "a view of a texture has no offset");
  return {allocation->memory, offset, bytes};
}

Place Batch::constant_part(Allocation& allocation, int64_t offset, int64_t bytes, const GpuParameter* image) {
  const int64_t channel_bytes = image ? image->dtype.bits / 8 : 0;
  const int64_t width = image ? image->image_width : 0;
  std::shared_ptr<Memory>& part = allocation.parts[{offset, channel_bytes, bytes, width}];
  if (!part) {
    const Place made{
        image ? gpu_.new_image(texels_in(bytes, *image), width, channel_bytes) : gpu_.new_buffer(bytes), 0,
        bytes};
    upload(made, allocation.constants + offset);
    finish();
    part = made.memory;
  }
  return {part, 0, bytes};
}

Place Batch::arena_image(Allocation& arena, int64_t offset, int64_t bytes, const GpuParameter& image) {
  const int64_t channel_bytes = image.dtype.bits / 8;
  const int64_t texels = texels_in(bytes, image);
  std::shared_ptr<Memory>& part = arena.parts[{offset, channel_bytes, 0, 0}];
  const ImageShape has = part ? part->image : ImageShape();
  if (image.image_width == 0) {
    if (has.width * has.height < texels) part = gpu_.new_image(texels, 0, channel_bytes);
    return {part, 0, bytes};
  }
  const int64_t width = std::max<int64_t>(has.width, image.image_width);
  const int64_t height = std::max(has.height, texels / image.image_width);
  if (width * height > has.width * has.height) part = gpu_.new_image(width * height, width, channel_bytes);
  return {part, 0, bytes};
}

Place Batch::argument(const GpuParameter& parameter, const void* address, int64_t bytes) {
  if (parameter.kind == GpuParameter::Buffer) {
    if (bytes <= 0) return {gpu_.status_, 0, format::kGpuVectorBytes};  // Any will do.
    Place place = place_of(address, bytes);
    if (place.memory && place.memory->is_image())
      throw Error(TW_ERROR_INPUT,
                  "an array has a texture's scope, but the kernel takes one in global memory");
    if (place.offset % format::kGpuVectorBytes != 0)
      throw Error(TW_ERROR_INPUT, "an array on a GPU must start at a multiple of 16 bytes");
    return place;
  }
  if (bytes <= 0) return {gpu_.new_image(1, 1, parameter.dtype.bits / 8)};
  const auto [allocation, offset] = gpu_.find(address);
  Place place = allocation && allocation->is_arena ? arena_image(*allocation, offset, bytes, parameter)
                                                   : place_of(address, bytes, &parameter);
  if (!place.memory || !place.memory->is_image())
    throw Error(TW_ERROR_INPUT, "the kernel takes a texture; allocate the array with that mem_scope");
  const ImageShape& has = place.memory->image;
  const int64_t width = parameter.image_width;
  if (width > 0 &&
      (allocation->is_arena ? has.width < width || has.height * width < texels_in(bytes, parameter)
                            : has.width != width)) {
    throw Error(TW_ERROR_INPUT,
                "the kernel takes an image that is " + std::to_string(width) +
                    " texels wide, and got one of " + std::to_string(has.width) +
                    ": the scopes differ, or the target's texture_spatial_limit is above that of " +
                    gpu_.name());
  }
  return place;
}

template <class Transfer>
void Batch::in_pieces(const Place& whole, const Transfer& transfer) {
  const int64_t unit = whole.memory && whole.memory->is_image() ? whole.memory->image.row_bytes() : 1;
  for (int64_t done = 0; done < whole.bytes;) {
    const int64_t rest = whole.bytes - done;
    if (rest > Driver::kStagingBytes - staged_) finish();
    const int64_t bytes = rest < unit ? rest : std::min(rest, Driver::kStagingBytes - staged_) / unit * unit;
    transfer(Place{whole.memory, whole.offset + done, bytes}, Place{driver_.staging, staged_, bytes}, done);
    staged_ += (bytes + TW_ALIGNMENT - 1) / TW_ALIGNMENT * TW_ALIGNMENT;
    done += bytes;
  }
}

void Batch::upload(const Place& destination, const void* host) {
  in_pieces(destination, [&](const Place& piece, const Place& staged, int64_t before) {
    std::memcpy(driver_.staging_data + staged.offset, static_cast<const char*>(host) + before, piece.bytes);
    commands_.push_back({.places = {piece, staged}});
  });
}

void Batch::upload(const char* destination, const void* host, int64_t bytes) {
  if (bytes > 0) upload(place_of(destination, bytes), host);
}

void Batch::download(void* host, const char* source, int64_t bytes) {
  if (bytes <= 0) return;
  in_pieces(place_of(source, bytes), [&](const Place& piece, const Place& staged, int64_t before) {
    commands_.push_back({.places = {staged, piece}});
    downloads_.push_back({static_cast<char*>(host) + before, staged.offset, piece.bytes});
  });
}

void Batch::copy(const char* destination, const char* source, int64_t bytes) {
  if (bytes <= 0 || destination == source) return;
  Command command{.places = {place_of(destination, bytes), place_of(source, bytes)}};
  for (const Place& place : command.places) {
    if (place.memory && place.memory->is_image())
      throw Error(TW_ERROR_INPUT, "a texture cannot be both an input and an output of a call");
  }
  commands_.push_back(std::move(command));
}

void Batch::launch(const Pipeline& kernel, std::span<const TwValue> args, const char* where) {
  const TwValue* next = args.data();
  Command command{&kernel, next++->as.int64};
  if (command.blocks <= 0) return;
  if (command.blocks > INT32_MAX) throw Error(TW_ERROR_INPUT, "a kernel has more than 2^31 blocks");
  if (commands_.size() >= kMostCommands) finish();
  for (const GpuParameter& parameter : kernel.source->parameters) {
    if (parameter.kind == GpuParameter::Scalar) {
      command.scalars.push_back(bits_of(parameter.dtype, *next++));
    } else if (parameter.kind == GpuParameter::Ticket) {
      command.scalars.push_back(checks_.size() + 1);
    } else if (parameter.kind == GpuParameter::Status) {
      command.places.push_back({gpu_.status_, 0, sizeof(format::GpuStatus)});
    } else if (parameter.kind != GpuParameter::TensorMap) {
      command.places.push_back(argument(parameter, next[0].as.pointer, next[1].as.int64));
      next += 2;
    }
  }
  for (const std::string& message : kernel.source->messages) checks_.push_back({&message, where});
  commands_.push_back(std::move(command));
}

void Batch::finish() {
  format::GpuStatus status{};
  std::vector<Command> commands = std::exchange(commands_, {});
  const std::vector<Download> downloads = std::exchange(downloads_, {});
  const std::vector<Check> checks = std::exchange(checks_, {});
  staged_ = kStatusRoom;
  if (commands.empty()) return;
  if (!checks.empty()) {
    const Place on_device{gpu_.status_, 0, sizeof status};
    const Place on_host{driver_.staging, 0, sizeof status};
    std::memcpy(driver_.staging_data, &status, sizeof status);
    commands.insert(commands.begin(), {.places = {on_device, on_host}});
    commands.push_back({.places = {on_host, on_device}});
  }
  seconds_ += driver_.execute(commands, is_timed_);
  if (!checks.empty()) std::memcpy(&status, driver_.staging_data, sizeof status);
  if (status.ticket != 0) {
    const Check& failed = checks.at(status.ticket - 1);
    Message message;
    (message.abridge(failed.where) << ": ")
        .format(failed.message->c_str(), status.values, format::kMaxCheckValues);
    throw Error(TW_ERROR_EXECUTION, message.c_str());
  }
  for (const auto& [host, offset, bytes] : downloads) std::memcpy(host, driver_.staging_data + offset, bytes);
}

double Batch::lap() {
  finish();
  return std::exchange(seconds_, 0);
}

}  // namespace tw::runtime
