#include <algorithm>
#include <optional>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/views.hpp>

namespace xtape::kernels {
namespace {

/// The strides that show a non-empty array's elements in the shape `to`, if there are any.
std::optional<Dims> strides_for(const Shape& to, const Shape& from, const Dims& strides) {
  Dims result = to;
  Index source = from.rank() - 1;
  Index stride = 0;
  Index available = 1;  // Elements left in the evenly spaced run that the next axis divides.
  for (Index axis = to.rank() - 1; axis >= 0; --axis) {
    while (available != to[axis] && available % to[axis] != 0) {
      if (available == 1) {
        stride = strides[source];
      } else if (from[source] != 1 && strides[source] != stride * available) {
        return std::nullopt;
      }
      available *= from[source--];
    }
    result[axis] = stride;
    stride *= to[axis];
    available = available == to[axis] ? 1 : available / to[axis];
  }
  return result;
}

}  // namespace

Window Window::whole(const Shape& shape) { return box(Dims::filled(shape.rank(), 0), shape); }

Window Window::box(const Dims& start, const Shape& extents) {
  return {start, Dims::filled(start.rank(), 1), extents, extents};
}

Window Window::along(const Shape& shape, Index axis, Index start, Index count, Index step) {
  Window window = whole(shape);
  window.start[axis] = start;
  window.step[axis] = step;
  window.count[axis] = window.shape[axis] = count;
  return window;
}

Window Window::element(const Dims& coordinates) {
  const Dims ones = Dims::filled(coordinates.rank(), 1);
  return {coordinates, ones, ones, Shape()};
}

Array slice(const Array& x, const Window& window) {
  Dims strides = window.shape;
  Index* target = strides.begin();
  Index offset = 0;
  const Index* start = window.start.begin();
  const Index* step = window.step.begin();
  const Index* count = window.count.begin();
  for (const Index stride : x.strides()) {
    if (*count == 0) {
      return {x.dtype(), window.shape};
    }
    offset += *start++ * stride;
    if (*count++ > 1) {
      while (*target == 1) {  // It still holds the extent, of an axis that the window has added.
        ++target;
      }
      *target++ = *step * stride;
    }
    ++step;
  }
  return x.view(window.shape, strides, offset);
}

Array transpose(const Array& x, const Dims& permutation) {
  Shape shape = permutation;
  Dims strides = permutation;
  for (Index& entry : shape) {
    entry = x.shape()[entry];
  }
  for (Index& entry : strides) {
    entry = x.strides()[entry];
  }
  return x.view(shape, strides);
}

Array swap_last_axes(const Array& x) {
  return transpose(x, joined(iota(x.rank() - 2), {x.rank() - 1, x.rank() - 2}));
}

Array reverse(const Array& x, AxisSet axes) {
  Dims strides = x.strides();
  Index offset = 0;
  for (Index axis = 0; axis < x.rank(); ++axis) {
    if (axes.contains(axis)) {
      offset += (x.shape()[axis] - 1) * strides[axis];
      strides[axis] = -strides[axis];
    }
  }
  return x.view(x.shape(), strides, offset);
}

Array broadcast_to(const Array& x, const Shape& shape) {
  if (x.shape() == shape) {
    return x;
  }
  Dims strides = Dims::filled(shape.rank() - x.rank(), 0);
  for (Index axis = 0; axis < x.rank(); ++axis) {
    strides.push_back(x.shape()[axis] == 1 ? 0 : x.strides()[axis]);
  }
  return x.view(shape, strides);
}

Array matrix_diagonal(const Array& x) {
  const Index row = x.rank() - 2;
  const Index length = std::min(x.shape()[row], x.shape()[row + 1]);
  const Index stride = x.strides()[row] + x.strides()[row + 1];
  return x.view(spliced(x.shape(), row, row + 2, {length}),
                spliced(x.strides(), row, row + 2, {stride}));
}

Array reshape(const Array& x, const Shape& shape) {
  if (x.shape() == shape) {
    return x;
  }
  if (!x.is_contiguous()) {
    if (const auto strides = strides_for(shape, x.shape(), x.strides())) {
      return x.view(shape, *strides);
    }
  }
  return contiguous(x).view(shape, row_major_strides(shape));
}

}  // namespace xtape::kernels
