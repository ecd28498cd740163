#include "codegen/llvm/access.h"

#include <llvm/Config/llvm-config.h>

#include <bit>
#include <optional>

#include "codegen/llvm/hvx.h"

namespace tw::codegen {
namespace {

/// Up to this stride, loading whole vectors and shuffling beats loading each lane.
int64_t max_shuffled_stride(const Access& access) { return access.element_bytes == 1 ? 8 : 4; }

std::optional<int64_t> constant_stride(const Access& access) {
  if (access.lanes == 1) return 1;
  if (!access.stride || !LLVMIsAConstantInt(access.stride.ref())) return std::nullopt;
  return LLVMConstIntGetSExtValue(access.stride.ref());
}

Value moved(const Access& access, int64_t elements) {
  Builder& builder = access.address.builder();
  return builder.offset(access.element, access.address, builder.integer(64, elements));
}

Value lane_address(const Access& access, int lane) {
  return access.address.builder().offset(access.element, access.address, access.stride * lane);
}

Value lane_addresses(const Access& access) {
  if (!access.stride) return access.address;
  Builder& builder = access.address.builder();
  return builder.offset(access.element, access.address,
                        access.stride.splat(access.lanes) * builder.steps(64, access.lanes, 0, 1));
}

Value reversed(Value vector) {
  if (!vector) return vector;
  std::vector<int> picks(vector.lanes());
  for (int i = 0; i < vector.lanes(); ++i) picks[i] = vector.lanes() - 1 - i;
  return permute(vector, vector, picks);
}

/// The masked intrinsics take only vectors, even of one lane.
Value as_vector(Value value) {
  if (value.lanes() > 1) return value;
  return value.builder().zero(LLVMVectorType(value.type(), 1)).with_lane(0, value);
}

/// Calls a masked intrinsic, whose argument number `pointer` is an address.
Value call_masked(const char* name, LLVMTypeRef data, std::vector<Value> args, unsigned pointer,
                  int alignment) {
  Builder& builder = args[0].builder();
#if LLVM_VERSION_MAJOR < 22
  args.insert(args.begin() + pointer + 1, builder.integer(32, alignment));
#endif
  const Value call = builder.intrinsic(name, {data, args[pointer].type()}, args);
  LLVMAddCallSiteAttribute(call.ref(), pointer + 1, builder.attribute("align", alignment));
  return call;
}

/// The number of lanes that are on, if the mask is constant and those come first; otherwise 0.
int leading_lanes(Value mask) {
  if (!LLVMIsAConstantVector(mask.ref())) return 0;
  int count = 0;
  for (int lane = 0; lane < mask.lanes(); ++lane) {
    LLVMValueRef bit = LLVMGetAggregateElement(mask.ref(), lane);
    if (!LLVMIsAConstantInt(bit) || (!LLVMIsNull(bit) && count != lane)) return 0;
    count += LLVMIsNull(bit) ? 0 : 1;
  }
  return count;
}

/// An odd number of lanes is a masked access of a whole register where that is cheaper than several narrow
/// ones, and those elsewhere. AVX has masks for 32 bits and more, but its masked stores are slow on AMD's
/// CPUs.
Access cheapest(Access access, bool is_store) {
  const Target& target = access.address.builder().target();
  const bool masks_are_cheap =
      target.has("avx512bw") || (!is_store && access.element_bytes >= 4 && target.has("avx"));
  if (const int lanes =
          access.mask && !masks_are_cheap && !target.is_hexagon() ? leading_lanes(access.mask) : 0;
      lanes > 1) {
    access.lanes = lanes;
    access.mask = {};
  }
  if (!access.mask && !masks_are_cheap) return access;
  const int whole = static_cast<int>(std::bit_ceil<unsigned>(access.lanes));
  if (whole == access.lanes) return access;
  if (!access.mask) access.mask = access.address.builder().integer(1, 1).splat(access.lanes);
  access.mask = access.mask.slice(0, whole);
  access.lanes = whole;
  return access;
}

Value load_dense(const Access& access) {
  Builder& builder = access.address.builder();
  const Access wide = access.is_private ? access : cheapest(access, false);
  const Value zeros = builder.zero(vector_of(access.element, wide.lanes));
  if (!wide.mask || access.is_private) {
    const Value all = builder.load(zeros.type(), access.address, access.alignment);
    return wide.mask                   ? select(wide.mask, all, zeros)
           : wide.lanes < access.lanes ? all.slice(0, access.lanes)
                                       : all;
  }
  const Value rest = as_vector(zeros);
  return call_masked("llvm.masked.load", rest.type(), {access.address, as_vector(wide.mask), rest}, 0,
                     access.element_bytes)
      .slice(0, access.lanes);
}

void store_dense(const Access& access, Value value) {
  Builder& builder = access.address.builder();
  if (suits_hvx(access)) return store_hvx(access, value);
  const Access wide = access.is_private ? access : cheapest(access, true);
  if (!wide.mask || access.is_private) {
    if (wide.mask)
      value = select(wide.mask, value, builder.load(value.type(), access.address, access.alignment));
    return builder.store(wide.lanes < access.lanes ? value.slice(0, wide.lanes) : value, access.address,
                         access.alignment);
  }
  value = as_vector(value.slice(0, wide.lanes));
  call_masked("llvm.masked.store", value.type(), {value, access.address, as_vector(wide.mask)}, 1,
              access.element_bytes);
}

/// The same elements, from the lowest address up.
Access ascending(Access access, int64_t stride) {
  access.address = moved(access, stride * (access.lanes - 1));
  access.mask = reversed(access.mask);
  access.alignment = access.element_bytes;
  access.readable_bytes = 0;
  return access;
}

/// Covers the span of the lanes with whole vectors. The last one overlaps its neighbour, so as to end where
/// the span does.
Value load_and_shuffle(const Access& access, int stride) {
  if (suits_hvx(access)) return load_hvx(access, stride);
  if (stride == 1) return load_dense(access);
  const int lanes = access.lanes;
  const int span = stride * (lanes - 1) + 1;
  Value result;
  for (int done = 0; done < span; done += lanes) {
    const int start = std::min(done, span - lanes);
    std::vector<int> picks(lanes);
    std::vector<int> mask_picks(lanes, lanes);
    for (int i = 0; i < lanes; ++i) {
      const int place = i * stride - start;
      const bool is_here = place >= 0 && place < lanes;
      picks[i] = is_here ? lanes + place : i;
      if (is_here) mask_picks[place] = i;
    }
    Access part = access;
    part.address = moved(access, start);
    part.alignment = access.element_bytes;
    if (access.mask) part.mask = permute(access.mask, access.mask.like(0), mask_picks);
    const Value loaded = load_dense(part);
    result = permute(result ? result : loaded, loaded, picks);
  }
  return result;
}

Value mask_or_all(const Access& access) {
  return access.mask ? access.mask : access.address.builder().integer(1, 1).splat(access.lanes);
}

}  // namespace

Value emit_load(const Access& access) {
  Builder& builder = access.address.builder();
  const auto stride = constant_stride(access);
  if (stride && *stride != 0 && *stride >= -max_shuffled_stride(access) &&
      *stride <= max_shuffled_stride(access)) {
    const int step = static_cast<int>(*stride);
    return step > 0 ? load_and_shuffle(access, step)
                    : reversed(load_and_shuffle(ascending(access, step), -step));
  }
  Value result = builder.zero(vector_of(access.element, access.lanes));
  if (access.mask || !access.stride) {
    return call_masked("llvm.masked.gather", result.type(),
                       {lane_addresses(access), mask_or_all(access), result}, 0, access.element_bytes);
  }
  if (stride == 0)
    return builder.load(access.element, access.address, access.element_bytes).splat(access.lanes);
  for (int i = 0; i < access.lanes; ++i) {
    result = result.with_lane(i, builder.load(access.element, lane_address(access, i), access.element_bytes));
  }
  return result;
}

void emit_store(const Access& access, Value value) {
  const auto stride = constant_stride(access);
  if (stride == 1) return store_dense(access, value);
  if (stride == -1) return store_dense(ascending(access, -1), reversed(value));
  if (access.mask || !access.stride) {
    call_masked("llvm.masked.scatter", value.type(), {value, lane_addresses(access), mask_or_all(access)}, 1,
                access.element_bytes);
    return;
  }
  for (int i = 0; i < access.lanes; ++i)
    value.builder().store(value.lane(i), lane_address(access, i), access.element_bytes);
}

}  // namespace tw::codegen
