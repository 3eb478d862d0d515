#include <xtape/ops/elementwise.hpp>
#include <xtape/ops/logic.hpp>
#include <xtape/ops/reductions.hpp>
#include <xtape/ops/softmax.hpp>

#include "../checks.hpp"
#include "reduced.hpp"

namespace xtape {
namespace {

XTAPE_OP(kLogSumExp, "logsumexp");
XTAPE_OP(kSoftmax, "softmax");
XTAPE_OP(kLogSoftmax, "log_softmax");

/// A constant whose subtraction keeps the exponentials from overflowing.
Tensor shift_of(const Tensor& x, const Axes& axes) {
  const Tensor largest = max(detached(x), axes, keepdims);
  return where(isfinite(largest), largest, 0.0);
}

}  // namespace

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keep_axes) {
  Call call(kLogSumExp, x);
  const detail::Reduced reduced(x.shape(), axes);
  const Tensor value = detail::real_value(x, "x");
  const Tensor shift = shift_of(value, axes);
  const Tensor y = log(sum(exp(value - shift), axes, keepdims)) + shift;
  return call.record(
      reshape(y, kernels::reduced_shape(x.shape(), reduced.set(), keep_axes)),
      [reduced, x = call.save(x), shift = call.save(shift)](const Tensor& g, Sink& sink) {
        // exp(x - y) would lose the digits that a large y has rounded away.
        const Tensor terms = exp(x - shift);
        const Tensor total = sum(terms, reduced.list(), keepdims);
        sink.add(0, mul_no_nan(reduced.align(g), terms / where(total == 0, 1.0, total)));
      });
}

Tensor softmax(const Tensor& x, Axis axis) {
  Call call(kSoftmax, x);
  const Index along = axis;
  const Tensor value = detail::real_value(x, "x");
  Tensor y = exp(value - max(value, along, keepdims));
  y /= sum(y, along, keepdims);
  call.output(y);
  call.record([along, y = call.save(y)](const Tensor& g, Sink& sink) {
    sink.add(0, mul_no_nan(y, g - sum(mul_no_nan(y, g), along, keepdims)));
  });
  return y;
}

Tensor log_softmax(const Tensor& x, Axis axis) {
  Call call(kLogSoftmax, x);
  const Index along = axis;
  const Tensor value = detail::real_value(x, "x");
  Tensor y = value - max(value, along, keepdims);
  y -= log(sum(exp(y), along, keepdims));
  call.output(y);
  call.record([along, y = call.save(y)](const Tensor& g, Sink& sink) {
    sink.add(0, g - mul_no_nan(sum(g, along, keepdims), exp(y)));
  });
  return y;
}

}  // namespace xtape
