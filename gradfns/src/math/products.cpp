#include <xtape/kernels/matmul.hpp>
#include <xtape/kernels/views.hpp>
#include <xtape/ops/conversions.hpp>
#include <xtape/ops/elementwise.hpp>
#include <xtape/ops/layout.hpp>
#include <xtape/ops/products.hpp>

#include "../checks.hpp"

namespace xtape {
namespace {

XTAPE_OP(kMatmul, "matmul");
XTAPE_OP(kDot, "dot");
XTAPE_OP(kOuter, "outer");
XTAPE_OP(kBiasAdd, "bias_add");

Tensor as_matrix(const Tensor& x) { return x.rank() == 1 ? expand_dims(x, 0) : x; }

Tensor multiply(Call& call, const Tensor& a, const Tensor& b, MatmulOptions options) {
  detail::require_rank_at_least(a, 1, "a");
  detail::require_rank_at_least(b, 1, "b");
  // A vector is held as a row, and so is transposed on the right.
  const bool flip_a = a.rank() > 1 && options.transpose_a;
  const bool flip_b = b.rank() == 1 || options.transpose_b;
  const DType common = kernels::promote(a.dtype(), b.dtype());
  const auto factor = [common](const Tensor& x, bool flip) {
    const Array matrix =
        detail::value_as(as_matrix(detached(x)), common == DType::boolean ? DType::int32 : common);
    return flip ? kernels::swap_last_axes(matrix) : matrix;
  };
  const Array left = factor(a, flip_a);
  const Array right = factor(b, flip_b);
  if (left.shape().back() != right.shape()[right.rank() - 2]) {
    fail<ShapeError>("a has shape ", a.shape(), " and b has shape ", b.shape(),
                     ", so their inner extents, ", left.shape().back(), " and ",
                     right.shape()[right.rank() - 2], ", differ");
  }
  const Array full = kernels::matmul(left, right);
  const Index rows = full.rank() - 2;
  const Shape shape = kernels::spliced(full.shape(), a.rank() == 1 ? rows : rows + 1,
                                       b.rank() == 1 ? rows + 2 : rows + 1, {});
  return call.record(kernels::reshape(full, shape), [=, matrices = full.shape(),
                                                     a = call.save_for(1, a),
                                                     b = call.save_for(0, b)](
                                                        const Tensor& cotangent, Sink& sink) {
    const Tensor g = cotangent.shape() == matrices ? cotangent : reshape(cotangent, matrices);
    if (sink.wants(0)) {
      const Tensor other = conj(as_matrix(b));
      sink.add(0, flip_a ? matmul(other, g, {flip_b, true}) : matmul(g, other, {false, !flip_b}));
    }
    if (sink.wants(1)) {
      const Tensor other = conj(as_matrix(a));
      sink.add(1, flip_b ? matmul(g, other, {true, flip_a}) : matmul(other, g, {!flip_a, false}));
    }
  });
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, MatmulOptions options) {
  Call call(kMatmul, a, b);
  return multiply(call, a, b, options);
}

Tensor dot(const Tensor& a, const Tensor& b) {
  Call call(kDot, a, b);
  if (a.rank() > 2 || b.rank() > 2) {
    fail<ShapeError>("takes vectors and matrices, but a has shape ", a.shape(), " and b has shape ",
                     b.shape(), "; matmul takes batches");
  }
  return multiply(call, a, b, {});
}

Tensor outer(const Tensor& a, const Tensor& b) {
  Call call(kOuter, a, b);
  detail::require_rank(a, 1, "a");
  detail::require_rank(b, 1, "b");
  return call.record(
      expand_dims(detached(a), 1) * detached(b),
      [a = call.save_for(1, a), b = call.save_for(0, b)](const Tensor& g, Sink& sink) {
        if (sink.wants(0)) {
          sink.add(0, matmul(g, conj(b)));
        }
        if (sink.wants(1)) {
          sink.add(1, matmul(conj(a), g));
        }
      });
}

Tensor bias_add(const Tensor& x, const Tensor& bias) {
  Call call(kBiasAdd, x, bias);
  if (x.rank() == 0 || bias.shape() != Shape{x.shape().back()}) {
    fail<ShapeError>("bias has shape ", bias.shape(),
                     ", but must be a vector along the last axis of shape ", x.shape());
  }
  return call.record(detached(x) + detached(bias), [](Tensor g, Sink& sink) {
    sink.add(1, g);
    sink.add(0, std::move(g));
  });
}

}  // namespace xtape
