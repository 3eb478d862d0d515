#include <cmath>
#include <xtape/detail/primitives.hpp>
#include <xtape/kernels/lapack.hpp>
#include <xtape/ops/conversions.hpp>
#include <xtape/ops/creation.hpp>
#include <xtape/ops/diagonals.hpp>
#include <xtape/ops/elementwise.hpp>
#include <xtape/ops/layout.hpp>
#include <xtape/ops/linalg.hpp>
#include <xtape/ops/products.hpp>
#include <xtape/ops/reductions.hpp>

#include "square.hpp"

namespace xtape {
namespace {

using detail::swap_last_axes;

XTAPE_OP(kDet, "det", Gradient::fallible);
XTAPE_OP(kSlogdet, "slogdet", Gradient::fallible);
XTAPE_OP(kCholesky, "cholesky", Gradient::fallible);
XTAPE_OP(kEigh, "eigh");

Tensor symmetrised(const Tensor& a) { return (a + swap_last_axes(a)) / 2; }

/// The gradient of log |det a|, for the cotangent `g`.
Tensor log_det_gradient(const Tensor& a, const Tensor& g) {
  return expand_dims(expand_dims(g, -1), -1) * swap_last_axes(inverse(a));
}

/// The products along the last axis, with no overflow or underflow on the way.
Array scaled_products(const Array& factors) {
  const Index count = factors.shape().back();
  Array products(DType::float64, kernels::part(factors.shape(), 0, factors.rank() - 1));
  for (Index i = 0; i < products.size(); ++i) {
    double mantissa = 1;
    long exponent = 0;
    for (const double factor : factors.elements<double>().subspan(i * count, count)) {
      int shift = 0;
      mantissa = std::frexp(mantissa * factor, &shift);
      exponent += shift;
    }
    products.data<double>()[i] = std::scalbln(mantissa, exponent);
  }
  return products;
}

}  // namespace

Tensor det(const Tensor& a) {
  Call call(kDet, a);
  const Array matrix = detail::square_matrices(a);
  Tensor y = kernels::cast(scaled_products(kernels::signed_pivots(matrix)), matrix.dtype());
  call.output(y);
  call.record([a = call.save(a), y = call.save(y)](const Tensor& g, Sink& sink) {
    sink.add(0, log_det_gradient(a, g * y));
  });
  return y;
}

SignedLog slogdet(const Tensor& a) {
  Call call(kSlogdet, a);
  const Array matrix = detail::square_matrices(a);
  const Tensor pivots = kernels::signed_pivots(matrix);
  SignedLog result{.sign = cast(prod(sign(pivots), -1), matrix.dtype()),
                   .log_abs = cast(sum(log(abs(pivots)), -1), matrix.dtype())};
  call.output(result.sign);
  call.output(result.log_abs);
  call.record([a = call.save(a)](std::span<Tensor> g, Sink& sink) {
    sink.add(0, log_det_gradient(a, g[1]));
  });
  return result;
}

Tensor cholesky(const Tensor& a) {
  Call call(kCholesky, a);
  Tensor factor = kernels::cholesky(detail::square_matrices(a));
  call.output(factor);
  call.record([factor = call.save(factor)](const Tensor& g, Sink& sink) {
    // The gradient is L⁻ᵀ Φ(Lᵀ g) L⁻¹, where Φ keeps the lower triangle and halves its diagonal.
    const Tensor upper = swap_last_axes(factor);
    const Tensor product = matmul(upper, matrix_band_part(g, -1, 0));
    const Tensor phi = matrix_band_part(product, -1, 0) - (matrix_band_part(product, 0, 0) / 2);
    const Tensor half = triangular_solve(upper, phi, false);
    sink.add(0, symmetrised(triangular_solve(upper, swap_last_axes(half), false)));
  });
  return factor;
}

Eigenpairs eigh(const Tensor& a) {
  Call call(kEigh, a);
  const kernels::Eigensystem system = kernels::eigh(detail::square_matrices(a));
  Eigenpairs result{.values = system.values, .vectors = system.vectors};
  call.output(result.values);
  call.output(result.vectors);
  call.record([w = call.save(result.values), v = call.save(result.vectors)](std::span<Tensor> g,
                                                                            Sink& sink) {
    // Equal eigenvalues make a gap infinite, which matters only if their vectors are used.
    const Tensor unit = eye(w.shape().back(), w.dtype());
    const Tensor inverse_gaps = (1 - unit) / (expand_dims(w, -2) - expand_dims(w, -1) + unit);
    const Tensor inner =
        matrix_diag(g[0]) + mul_no_nan(matmul(v, g[1], {.transpose_a = true}), inverse_gaps);
    sink.add(0, symmetrised(matmul(matmul(v, inner), v, {.transpose_b = true})));
  });
  return result;
}

}  // namespace xtape
