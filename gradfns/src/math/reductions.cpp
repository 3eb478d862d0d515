#include <limits>
#include <xtape/detail/primitives.hpp>
#include <xtape/kernels/reduce.hpp>
#include <xtape/kernels/scan.hpp>
#include <xtape/ops/conversions.hpp>
#include <xtape/ops/creation.hpp>
#include <xtape/ops/elementwise.hpp>
#include <xtape/ops/joins.hpp>
#include <xtape/ops/logic.hpp>
#include <xtape/ops/reductions.hpp>

#include "../checks.hpp"
#include "reduced.hpp"

namespace xtape {
namespace {

using detail::Reduced;
using detail::value_as;
using kernels::Reduction;
using kernels::Window;

XTAPE_OP(kSum, "sum");
XTAPE_OP(kMean, "mean");
XTAPE_OP(kProd, "prod");
XTAPE_OP(kMax, "max");
XTAPE_OP(kMin, "min");
XTAPE_OP(kNorm, "norm");
XTAPE_OP(kCumsum, "cumsum");
XTAPE_OP(kAll, "all", Gradient::none);
XTAPE_OP(kAny, "any", Gradient::none);
XTAPE_OP(kArgmax, "argmax", Gradient::none);
XTAPE_OP(kArgmin, "argmin", Gradient::none);

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The value in a dtype that can be summed.
Array countable(const Tensor& x) {
  return x.dtype() == DType::boolean ? value_as(x, DType::int64) : value_of(x);
}

/// For each element, the product of the others along the first axis. It goes up and down a tree
/// of pairs, since a division would fail at zeros.
Tensor product_of_others(const Tensor& x) {
  const Index count = x.shape(0);
  if (count <= 1) {
    return ones_like(x);
  }
  const Index half = (count + 1) / 2;
  const Tensor front = detail::read_window(x, Window::along(x.shape(), 0, 0, half));
  Tensor back = ones_like(front);
  const Window rest = Window::along(x.shape(), 0, half, count - half);
  detail::write_window(back, Window::along(back.shape(), 0, 0, count - half),
                       detail::read_window(x, rest));
  const Tensor outside = product_of_others(front * back);
  const Tensor all = concat({outside * back, outside * front});
  return detail::read_window(all, Window::along(all.shape(), 0, 0, count));
}

Tensor product_of_others(const Tensor& x, const Reduced& reduced) {
  const Dims order = kernels::joined(reduced.list(), reduced.list(false));
  const Tensor moved = transpose(x, order);
  const Index rest = kernels::product(moved.shape(), reduced.list().rank(), x.rank());
  const Tensor others = product_of_others(reshape(moved, {reduced.count(), rest}));
  return transpose(reshape(others, moved.shape()), kernels::inverted(order));
}

Tensor extreme(const detail::Op& op, Reduction reduction, const Tensor& x, const Axes& axes,
               bool keep_axes) {
  Call call(op, x);
  detail::require_not_complex(x.dtype(), "x");
  const Reduced reduced(x.shape(), axes);
  const Tensor y = kernels::reduce(reduction, value_of(x), reduced.set(), keep_axes);
  return call.record(y, [reduced, x = call.save(x), y = call.save(y)](const Tensor& g, Sink& sink) {
    const Tensor chosen = x == reduced.align(y) || isnan(x);
    sink.add(0, where(chosen, reduced.align(g) / sum(chosen, reduced.list(), keepdims), 0.0));
  });
}

Tensor euclidean_norm(const Tensor& x, const Axes& axes, bool keep_axes) {
  const Tensor parts = is_complex(x.dtype()) ? abs(x) : cast(x, detail::floating(x.dtype()));
  Tensor y = sqrt(sum(square(parts), axes, keep_axes));
  const double underflow = parts.dtype() == DType::float32 ? 1e-15 : 1e-140;
  if (all(y > underflow && y < kInfinity)) {
    return y;
  }
  const Tensor largest = max(abs(parts), axes, keepdims);
  const Tensor scale = where(largest > 0 && largest < kInfinity, largest, 1.0);
  return reshape(scale * sqrt(sum(square(parts / scale), axes, keepdims)), y.shape());
}

Tensor reduce_truth(const detail::Op& op, Reduction reduction, const Tensor& x, const Axes& axes,
                    bool keep_axes) {
  Call call(op, x);
  return call.constant(
      kernels::reduce(reduction, value_as(x, DType::boolean), axes.of(x.shape()), keep_axes));
}

Tensor position_of_extreme(const detail::Op& op, const Tensor& x, std::optional<Index> given) {
  Call call(op, x);
  detail::require_not_complex(x.dtype(), "x");
  const Array value = given ? value_of(x) : kernels::reshape(value_of(x), {x.size()});
  const Index axis = kernels::wrap_axis(given.value_or(0), value.shape());
  if (value.shape()[axis] == 0) {
    fail<ShapeError>("there are no elements to choose from in shape ", x.shape());
  }
  return call.constant(kernels::arg_extreme(value, axis, &op == &kArgmax));
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, bool keep_axes) {
  Call call(kSum, x);
  const Reduced reduced(x.shape(), axes);
  return call.record(kernels::reduce(Reduction::sum, countable(x), reduced.set(), keep_axes),
                     [reduced](const Tensor& g, Sink& sink) {
                       sink.add(0, broadcast_to(reduced.align(g), reduced.input_shape()));
                     });
}

Tensor detail::sum_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) {
    return x;
  }
  Call call(kSum, x);
  return call.record(kernels::sum_to(value_of(x), shape), [](const Tensor& g, Sink& sink) {
    sink.add(0, broadcast_to(g, sink.shape(0)));
  });
}

Tensor mean(const Tensor& x, const Axes& axes, bool keep_axes) {
  Call call(kMean, x);
  const Reduced reduced(x.shape(), axes);
  const auto count = static_cast<double>(reduced.count());
  return call.record(sum(value_as(x, detail::floating(x.dtype())), axes, keep_axes) / count,
                     [reduced, count](const Tensor& g, Sink& sink) {
                       sink.add(0, broadcast_to(reduced.align(g / count), reduced.input_shape()));
                     });
}

Tensor prod(const Tensor& x, const Axes& axes, bool keep_axes) {
  Call call(kProd, x);
  const Reduced reduced(x.shape(), axes);
  return call.record(kernels::reduce(Reduction::prod, countable(x), reduced.set(), keep_axes),
                     [reduced, x = call.save(x)](const Tensor& g, Sink& sink) {
                       sink.add(0,
                                mul_no_nan(reduced.align(g), conj(product_of_others(x, reduced))));
                     });
}

Tensor max(const Tensor& x, const Axes& axes, bool keep_axes) {
  return extreme(kMax, Reduction::max, x, axes, keep_axes);
}

Tensor min(const Tensor& x, const Axes& axes, bool keep_axes) {
  return extreme(kMin, Reduction::min, x, axes, keep_axes);
}

Tensor norm(const Tensor& x, const Axes& axes, bool keep_axes) {
  Call call(kNorm, x);
  const Reduced reduced(x.shape(), axes);
  Tensor y = euclidean_norm(detached(x), axes, keep_axes);
  call.output(y);
  call.record([reduced, x = call.save(x), y = call.save(y)](const Tensor& g, Sink& sink) {
    sink.add(0, mul_no_nan(reduced.align(g), x / reduced.align(where(y == 0, kInfinity, y))));
  });
  return y;
}

Tensor all(const Tensor& x, const Axes& axes, bool keep_axes) {
  return reduce_truth(kAll, Reduction::min, x, axes, keep_axes);
}

Tensor any(const Tensor& x, const Axes& axes, bool keep_axes) {
  return reduce_truth(kAny, Reduction::max, x, axes, keep_axes);
}

Tensor argmax(const Tensor& x, Axis axis) { return position_of_extreme(kArgmax, x, axis); }
Tensor argmax(const Tensor& x) { return position_of_extreme(kArgmax, x, std::nullopt); }
Tensor argmin(const Tensor& x, Axis axis) { return position_of_extreme(kArgmin, x, axis); }
Tensor argmin(const Tensor& x) { return position_of_extreme(kArgmin, x, std::nullopt); }

Tensor cumsum(const Tensor& x, Axis axis, CumsumOptions options) {
  Call call(kCumsum, x);
  const Index along = kernels::wrap_axis(axis, x.shape());
  const auto directed = [&](const Array& values) {
    return options.reverse ? kernels::reverse(values, kernels::AxisSet({along}, x.shape()))
                           : values;
  };
  return call.record(
      directed(kernels::cumsum(directed(countable(x)), along, options.exclusive)),
      [along, options](const Tensor& g, Sink& sink) {
        sink.add(0,
                 cumsum(g, along, {.exclusive = options.exclusive, .reverse = !options.reverse}));
      });
}

}  // namespace xtape
