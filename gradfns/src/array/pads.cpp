#include <xtape/detail/primitives.hpp>
#include <xtape/kernels/loops.hpp>
#include <xtape/ops/pads.hpp>

#include "../checks.hpp"
#include "borders.hpp"

namespace xtape {
namespace {

using kernels::Window;

XTAPE_OP(kPad, "pad");
XTAPE_OP(kMirrorPad, "mirror_pad");
XTAPE_OP(kMirrorPadGrad, "mirror_pad_grad");

void check_paddings(const Paddings& paddings, const Shape& shape) {
  detail::require_one_for_each_axis(paddings.size(), shape, "paddings");
  for (std::size_t axis = 0; const auto [before, after] : paddings) {
    if (before < 0 || after < 0) {
      fail<ShapeError>("the padding (", Index{before}, ", ", Index{after}, ") on axis ", axis,
                       " of shape ", shape, " is negative");
    }
    ++axis;
  }
}

/// `count` steps along `axis`, of all of the earlier axes and of the interior of the later ones.
Window slab(const Shape& padded, Window interior, Index axis, Index start, Index count,
            Index step = 1) {
  for (Index earlier = 0; earlier < axis; ++earlier) {
    interior.start[earlier] = 0;
    interior.count[earlier] = padded[earlier];
  }
  interior.start[axis] = start;
  interior.step[axis] = step;
  interior.count[axis] = count;
  interior.shape = interior.count;
  return interior;
}

/// Calls `f(border, image)` with views of each border on `axis` and of what it mirrors.
template <class F>
void each_reflection(const Array& padded, const Window& interior, Index axis, Mirror mode, F f) {
  const Index before = interior.start[axis];
  const Index end = before + interior.count[axis];
  const Index after = padded.shape()[axis] - end;
  const Index skip = mode == Mirror::reflect ? 1 : 0;
  const auto view = [&](Index start, Index count, Index step) {
    return kernels::slice(padded, slab(padded.shape(), interior, axis, start, count, step));
  };
  f(view(before - 1, before, -1), view(before + skip, before, 1));
  f(view(end, after, 1), view(end - 1 - skip, after, -1));
}

void check_mirror(const Shape& shape, const Paddings& paddings, Mirror mode) {
  for (Index axis = 0; const auto [before, after] : paddings) {
    const Index limit = std::max<Index>(0, shape[axis] - (mode == Mirror::reflect ? 1 : 0));
    if (before > limit || after > limit) {
      fail<ShapeError>("the padding (", Index{before}, ", ", Index{after}, ") on axis ", axis,
                       " of shape ", shape, " is wider than its mirror image, of ", limit);
    }
    ++axis;
  }
}

}  // namespace

Shape detail::padded_shape(const Shape& shape, const Paddings& paddings) {
  check_paddings(paddings, shape);
  Shape padded;
  for (const auto [before, after] : paddings) {
    padded.push_back(
        kernels::checked_add(kernels::checked_add(before, after), shape[padded.size()]));
  }
  return padded;
}

Window detail::interior_of(const Shape& padded, const Paddings& paddings) {
  check_paddings(paddings, padded);
  Dims start;
  Shape extents;
  for (const auto [before, after] : paddings) {
    const Index extent = padded[start.size()];
    if (before > extent || after > extent - before) {
      fail<ShapeError>("the borders (", Index{before}, ", ", Index{after}, ") exceed axis ",
                       start.size(), " of shape ", padded);
    }
    start.push_back(before);
    extents.push_back(extent - before - after);
  }
  return Window::box(start, extents);
}

Array detail::surrounded(const Array& x, const Paddings& paddings, const Array& fill) {
  constexpr Index kCheaperToFillAll = 1024;
  Array y(x.dtype(), padded_shape(x.shape(), paddings));
  const Window interior = interior_of(y.shape(), paddings);
  if (y.size() <= kCheaperToFillAll) {
    kernels::copy_into(y, fill);
  } else {
    for (Index axis = 0; const auto [before, after] : paddings) {
      kernels::copy_into(y, slab(y.shape(), interior, axis, 0, before), fill);
      kernels::copy_into(y, slab(y.shape(), interior, axis, y.shape()[axis] - after, after), fill);
      ++axis;
    }
  }
  kernels::copy_into(y, interior, x);
  return y;
}

Tensor pad(const Tensor& x, const Paddings& paddings, Operand fill) {
  Call call(kPad, x, *fill);
  detail::require_rank(*fill, 0, "fill");
  const DType dtype = detail::promote(x.dtype(), fill);
  Array y =
      detail::surrounded(detail::value_as(x, dtype), paddings, detail::value_as(*fill, dtype));
  Window interior = detail::interior_of(y.shape(), paddings);
  return call.record(std::move(y), [interior = std::move(interior)](Tensor g, Sink& sink) {
    sink.add(0, detail::read_window(g, interior));
    if (sink.wants(1)) {
      detail::write_window(g, interior, 0.0);
      sink.add(1, std::move(g));
    }
  });
}

Tensor pad(const Tensor& x, const Paddings& paddings) {
  return pad(x, paddings, Tensor(kernels::zeros(x.dtype(), {})));
}

Tensor mirror_pad(const Tensor& x, const Paddings& paddings, Mirror mode) {
  Call call(kMirrorPad, x);
  const Shape shape = detail::padded_shape(x.shape(), paddings);
  check_mirror(x.shape(), paddings, mode);
  Array y(x.dtype(), shape);
  const Window interior = detail::interior_of(shape, paddings);
  kernels::copy_into(y, interior, value_of(x));
  for (Index axis = 0; axis < x.rank(); ++axis) {
    each_reflection(y, interior, axis, mode, [](const Array& border, const Array& image) {
      kernels::copy_into(border, image);
    });
  }
  return call.record(std::move(y), [paddings, mode](const Tensor& g, Sink& sink) {
    sink.add(0, mirror_pad_grad(g, paddings, mode));
  });
}

Tensor mirror_pad_grad(const Tensor& padded, const Paddings& paddings, Mirror mode) {
  Call call(kMirrorPadGrad, padded);
  const Window interior = detail::interior_of(padded.shape(), paddings);
  check_mirror(interior.shape, paddings, mode);
  const Array folded = kernels::copy(value_of(padded));
  for (Index axis = padded.rank() - 1; axis >= 0; --axis) {
    each_reflection(folded, interior, axis, mode, [](const Array& border, const Array& image) {
      kernels::add_into(image, border);
    });
  }
  return call.record(kernels::slice(folded, interior),
                     [paddings, mode](const Tensor& g, Sink& sink) {
                       sink.add(0, mirror_pad(g, paddings, mode));
                     });
}

}  // namespace xtape
