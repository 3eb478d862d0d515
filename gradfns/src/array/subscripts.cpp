#include "subscripts.hpp"

#include <algorithm>
#include <xtape/kernels/pool.hpp>

#include "../checks.hpp"

namespace xtape::detail {
namespace {

using kernels::Window;
using Kind = Subscript::Kind;

void add_axis(Window& window, Index start, Index step, Index count) {
  window.start.push_back(start);
  window.step.push_back(step);
  window.count.push_back(count);
}

/// Adds the next axis of `shape`, by Python's rules for a range.
void add_range(Window& window, const Shape& shape, const Subscript& range) {
  const Index extent = shape[window.count.size()];
  const Index step = range.step;
  if (step == 0) {
    fail<ShapeError>("the step on axis ", window.count.size(), " of shape ", shape, " is 0");
  }
  const Index first = step > 0 ? 0 : extent - 1;
  const Index past = step > 0 ? extent : -1;
  const auto position = [&](std::optional<Index> given, Index otherwise) {
    return given ? std::clamp(*given < 0 ? *given + extent : *given, std::min(first, past),
                              std::max(first, past))
                 : otherwise;
  };
  const Index start = position(range.start, first);
  const Index distance = position(range.stop, past) - start;
  const Index direction = step > 0 ? 1 : -1;
  add_axis(window, start, step, distance * direction > 0 ? ((distance - direction) / step) + 1 : 0);
  window.shape.push_back(window.count.back());
}

Subscript subscript_of(const SliceSpec& spec, std::size_t i) {
  const auto has = [i](std::uint64_t mask) { return i < 64 && ((mask >> i) & 1U) != 0; };
  Subscript subscript;
  if (has(spec.ellipsis_mask)) {
    subscript.kind = Kind::ellipsis;
  } else if (has(spec.new_axis_mask)) {
    subscript.kind = Kind::new_axis;
  } else {
    subscript.step = spec.strides.empty() ? 1 : spec.strides[i];
    if (has(spec.shrink_axis_mask) && subscript.step != 0) {
      return spec.begin[i];
    }
    subscript.start = has(spec.begin_mask) ? std::nullopt : std::optional(spec.begin[i]);
    subscript.stop = has(spec.end_mask) ? std::nullopt : std::optional(spec.end[i]);
  }
  return subscript;
}

}  // namespace

void fail_index(Index index, const Shape& shape, Index axis) {
  fail<IndexError>("index ", index, " is out of range for axis ", axis, " of shape ", shape);
}

Window window_of(const Shape& shape, std::span<const Subscript> subscripts) {
  const Index named =
      std::ranges::count_if(subscripts, [](const Subscript& s) { return s.kind <= Kind::range; });
  if (named > shape.rank()) {
    fail<IndexError>(named, " indices are too many for shape ", shape);
  }
  if (std::ranges::count(subscripts, Kind::ellipsis, &Subscript::kind) > 1) {
    fail<IndexError>("there is more than one ellipsis in the indices into shape ", shape);
  }
  Window window;
  const auto add_whole_axes = [&](Index count) {
    for (Index i = 0; i < count; ++i) {
      add_range(window, shape, Subscript());
    }
  };
  for (const Subscript& subscript : subscripts) {
    switch (subscript.kind) {
      case Kind::index:
        add_axis(window, wrap_index(subscript.start.value_or(0), shape, window.count.rank()), 1, 1);
        break;
      case Kind::range: add_range(window, shape, subscript); break;
      case Kind::new_axis: window.shape.push_back(1); break;
      case Kind::ellipsis: add_whole_axes(shape.rank() - named); break;
    }
  }
  add_whole_axes(shape.rank() - window.count.rank());
  return window;
}

Window window_of(const Shape& shape, const SliceSpec& spec) {
  const std::size_t count = spec.begin.size();
  if (spec.end.size() != count || (!spec.strides.empty() && spec.strides.size() != count)) {
    fail<ShapeError>("begin ", spec.begin, ", end ", spec.end, " and strides ", spec.strides,
                     " differ in length");
  }
  kernels::PoolVector<Subscript> subscripts(count);
  for (std::size_t i = 0; i < count; ++i) {
    subscripts[i] = subscript_of(spec, i);
  }
  return window_of(shape, subscripts);
}

Window window_of(const Shape& shape, const Dims& begin, const Dims& sizes) {
  require_one_for_each_axis(begin.size(), shape, "begin");
  require_one_for_each_axis(sizes.size(), shape, "sizes");
  Shape extents = sizes;
  for (Index axis = 0; axis < shape.rank(); ++axis) {
    const Index start = begin[axis];
    if (start < 0 || start > shape[axis] || sizes[axis] < -1 || sizes[axis] > shape[axis] - start) {
      fail<IndexError>("begin ", begin, " and sizes ", sizes, " are out of range on axis ", axis,
                       " of shape ", shape);
    }
    extents[axis] = sizes[axis] == -1 ? shape[axis] - start : sizes[axis];
  }
  return Window::box(begin, extents);
}

}  // namespace xtape::detail
