#include "ir/view.h"

#include "ir/builders.h"
#include "ir/equality.h"
#include "ir/printer.h"
#include "ir/rename.h"
#include "ir/visit.h"
#include "support/error.h"

namespace tw {
namespace {

Expr elem_offset_of(const Buffer& buffer) { return buffer->elem_offset ? buffer->elem_offset : 0; }

/// Whether the layout of `buffer` mentions `var`.
bool declares(const Buffer& buffer, const Var& var) {
  bool found = uses(buffer->elem_offset, var);
  for (const Expr& dim : buffer->shape) found = found || uses(dim, var);
  for (const Expr& stride : buffer->strides) found = found || uses(stride, var);
  return found;
}

/// The indices in `source` of the element that lies `position` elements past its address.
std::vector<Expr> indices_at(const Buffer& source, Expr position) {
  if (!source->strides.empty() && !equal(source->strides, strides_of(BufferInfo{.shape = source->shape}))) {
    fail(ErrorKind::Unsupported, "{} has strides, so no other buffer can be declared on its data",
         source->name);
  }
  position = position - elem_offset_of(source);
  std::vector<Expr> indices(source->shape.size());
  for (size_t d = indices.size(); d-- > 0;) {
    indices[d] = d == 0 ? position : position % source->shape[d];
    position = position / source->shape[d];
  }
  return indices;
}

Expr lane_of(const Expr& vector, int64_t lane) {
  if (!vector || !vector.dtype().is_vector()) return vector;
  if (const auto* ramp = vector.as<Ramp>()) return ramp->base + ramp->stride * lane;
  if (const auto* splat = vector.as<Broadcast>()) return splat->value;
  return Shuffle{{vector}, {lane}};
}

std::vector<int64_t> count_up(int64_t first, int64_t count) {
  std::vector<int64_t> numbers;
  for (int64_t i = 0; i < count; ++i) numbers.push_back(first + i);
  return numbers;
}

/// The elements of `source` that an access of an alias covers.
struct Covered {
  std::vector<std::vector<Expr>> pieces;  ///< The indices of one vector, or those of each element.
  std::vector<Expr> masks;
  DataType type;
};

Covered covered_by(const Buffer& alias, const std::vector<Expr>& indices, const Expr& mask,
                   const Buffer& source) {
  if (alias->dtype.bytes() < source->dtype.bytes()) {
    fail(ErrorKind::Unsupported, "the {} elements of {} cannot be reached as the narrower {} of {}",
         source->dtype, source->name, alias->dtype, alias->name);
  }
  const int64_t ratio = alias->dtype.bytes() / source->dtype.bytes();
  const Expr position = position_in(alias, indices);
  const int64_t lanes = position.dtype().lanes;
  require(lanes * ratio <= kMaxLanes, "a vector has at most {} lanes, got {}", kMaxLanes, lanes * ratio);
  Covered covered{.type = source->dtype.with_lanes(lanes * ratio)};
  if (ratio == 1 && (lanes == 1 || source->shape.size() == 1)) {
    return {{indices_at(source, position)}, {mask}, covered.type};
  }
  for (int64_t lane = 0; lane < lanes; ++lane) {
    for (int64_t part = 0; part < ratio; ++part) {
      covered.pieces.push_back(indices_at(source, lane_of(position, lane) * ratio + part));
      covered.masks.push_back(lane_of(mask, lane));
    }
  }
  return covered;
}

Expr reinterpret(DataType type, const Expr& value) {
  if (type == value.dtype()) return value;
  if (type.is_bool()) return cast(type, value);
  return value.dtype().is_bool() ? reinterpret(type, cast(kUInt8, value)) : Reinterpret{type, value};
}

}  // namespace

Buffer as_declared(const Buffer& parameter) {
  return parameter->declared ? Buffer::from(parameter->declared) : parameter;
}

Buffer flat_buffer(const Buffer& buffer, const Expr& extent, bool is_parameter) {
  BufferInfo flat{buffer->name, buffer->dtype, {extent}, buffer->scope};
  flat.alignment = buffer->alignment;
  flat.is_double_buffered = buffer->is_double_buffered;
  if (is_parameter) flat.declared = buffer;
  return flat;
}

Expr span_of(const Buffer& buffer) {
  if (buffer->strides.empty()) return element_count(buffer->shape) + elem_offset_of(buffer);
  std::vector<Expr> last;
  for (const Expr& dim : buffer->shape) last.push_back(dim - 1);
  return position_in(buffer, last) + 1;
}

std::vector<Expr> strides_of(const Buffer& buffer) {
  if (!buffer->strides.empty()) return buffer->strides;
  std::vector<Expr> strides(buffer->shape.size(), 1);
  for (size_t d = strides.size(); d-- > 1;) strides[d - 1] = buffer->shape[d] * strides[d];
  return strides;
}

Expr position_in(const Buffer& buffer, const std::vector<Expr>& indices) {
  if (const auto* ramp = indices.empty() ? nullptr : indices.back().as<Ramp>()) {
    std::vector<Expr> first = indices;
    first.back() = ramp->base;
    return Ramp{position_in(buffer, first), ramp->stride * strides_of(buffer).back(), ramp->lanes};
  }
  if (buffer->strides.empty()) return flat_index(buffer->shape, indices) + elem_offset_of(buffer);
  Expr position = 0;
  for (size_t d = 0; d < indices.size(); ++d) position = position + indices[d] * buffer->strides[d];
  return position + elem_offset_of(buffer);
}

Stmt bind_view(const Stmt& body, const Buffer& view, const Buffer& source, const std::vector<Expr>& start,
               const std::vector<size_t>& source_dims, const Shape& extents) {
  TW_ASSERT(start.size() == source->shape.size() && source_dims.size() == view->shape.size());
  require(view->dtype == source->dtype, "{} is {}, so it cannot be a view of {}, which is {}", view->name,
          view->dtype, source->name, source->dtype);
  VarMap values;
  const auto bind = [&](const Expr& declared, const Expr& value) {
    const Var var = Var::from(declared);
    return var && !declares(source, var) && values.emplace(var, value).second;
  };
  for (size_t d = 0; d < extents.size(); ++d) {
    if (!uses_any(extents[d], {Var::from(view->shape[d])})) bind(view->shape[d], extents[d]);
  }
  const Expr first = Offset{source, start};
  const bool shares_address = bind(view->elem_offset, first);
  const Expr shift = shares_address ? 0 : first - elem_offset_of(view);

  std::vector<Stmt> checks;
  const std::vector<Expr> strides = strides_of(view);
  for (size_t d = 0; d < strides.size(); ++d) {
    std::vector<Expr> next(start.size(), 0);
    const Expr origin = Offset{source, next};
    next[source_dims[d]] = 1;
    const Expr stride = Expr(Offset{source, next}) - origin;
    if ((!view->strides.empty() && bind(strides[d], stride)) || is_const(view->shape[d], 1)) continue;
    checks.push_back(Assert{stride == strides[d] || view->shape[d] <= 1,
                            "a view declares the stride {}, but the buffer behind it has the stride {}",
                            {strides[d], stride}});
  }

  bool sees_layout = false;
  Stmt result = rewrite_exprs(body, [&](const Expr& e) -> Expr {
    if (const auto* offset = e.as<Offset>(); offset && offset->buffer.same_as(view)) {
      sees_layout = true;
      return shares_address ? e : position_in(view, offset->indices);
    }
    const auto* address = e.as<Address>();
    if (!address || !address->buffer.same_as(view)) return e;
    sees_layout = true;
    return Address{source, address->offset + shift, address->extent, address->permission};
  });
  if (sees_layout) result = seq({seq(std::move(checks)), result});
  result = rewrite_bottom_up(result, [&](const Stmt& stmt) -> Stmt {
    const auto* hint = stmt.as<Prefetch>();
    if (!hint || !hint->buffer.same_as(view) || hint->extents.empty()) return stmt;
    Prefetch box{view, hint->indices, Shape(start.size(), 1)};
    for (size_t d = 0; d < source_dims.size(); ++d) box.extents[source_dims[d]] = hint->extents[d];
    return box;
  });
  result = redirect_accesses(result, [&](Buffer& buffer, std::vector<Expr>& indices) {
    if (!buffer.same_as(view)) return;
    std::vector<Expr> moved = start;
    for (size_t d = 0; d < indices.size(); ++d) {
      Expr& index = moved[source_dims[d]];
      if (indices[d].dtype().is_vector() && &index != &moved.back()) {
        fail(ErrorKind::Unsupported, "a vector of {} must run along the last dimension of {}", view->name,
             source->name);
      }
      const auto* ramp = indices[d].as<Ramp>();
      index = ramp ? Ramp{index + ramp->base, ramp->stride, ramp->lanes} : index + indices[d];
    }
    buffer = source;
    indices = std::move(moved);
  });
  return substitute_with_buffers(result, values);
}

Expr through_alias(const Expr& node, const Buffer& source) {
  if (const auto* address = node.as<Address>()) {
    const int64_t from = address->buffer->dtype.bytes();
    const int64_t to = source->dtype.bytes();
    if (from < to && const_int(address->offset).value_or(1) * from % to != 0) {
      fail(ErrorKind::Unsupported, "this address in {} may fall inside an element of {}",
           address->buffer->name, source->name);
    }
    if (from == to) return Address{source, address->offset, address->extent, address->permission};
    return Address{source, address->offset * from / to, ceil_div(address->extent * from, to),
                   address->permission};
  }
  const Load& load = *node.as<Load>();
  const auto [pieces, masks, type] = covered_by(load.buffer, load.indices, load.mask, source);
  Shuffle all{.picks = count_up(0, type.lanes)};
  for (size_t i = 0; i < pieces.size(); ++i) all.vectors.emplace_back(Load{source, pieces[i], masks[i]});
  return reinterpret(node.dtype(), pieces.size() == 1 ? all.vectors[0] : all);
}

Stmt through_alias(const Stmt& node, const Buffer& source) {
  if (const auto* hint = node.as<Prefetch>()) {
    return Prefetch{source, covered_by(hint->buffer, hint->indices, {}, source).pieces[0]};
  }
  const Store& store = *node.as<Store>();
  const auto [pieces, masks, type] = covered_by(store.buffer, store.indices, store.mask, source);
  const Expr value = reinterpret(type, store.value);
  if (pieces.size() == 1) return Store{source, pieces[0], value, masks[0]};
  const Var whole("value", type);
  std::vector<Stmt> stores;
  for (size_t i = 0; i < pieces.size(); ++i) {
    stores.emplace_back(Store{source, pieces[i], lane_of(whole, static_cast<int64_t>(i)), masks[i]});
  }
  return Let{whole, value, seq(std::move(stores))};
}

Stmt resolve_alias(const Stmt& body, const Buffer& alias, const Buffer& source) {
  const auto of_alias = [&](const auto* access) { return access && access->buffer.same_as(alias); };
  const Stmt loaded = rewrite_exprs(body, [&](const Expr& e) {
    if (of_alias(e.as<Offset>())) return position_in(alias, e.as<Offset>()->indices);
    return of_alias(e.as<Load>()) || of_alias(e.as<Address>()) ? through_alias(e, source) : e;
  });
  return rewrite_bottom_up(loaded, [&](const Stmt& s) {
    return of_alias(s.as<Store>()) || of_alias(s.as<Prefetch>()) ? through_alias(s, source) : s;
  });
}

}  // namespace tw
