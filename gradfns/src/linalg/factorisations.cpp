#include <limits>
#include <xtape/kernels/lapack.hpp>
#include <xtape/ops.hpp>

#include "square.hpp"

namespace xtape {
namespace {

using detail::swap_last_axes;
using detail::symmetrised;

XTAPE_OP(kCholesky, "cholesky", SweepPolicy::fallible);
XTAPE_OP(kEigh, "eigh", SweepPolicy::fallible);

struct Cholesky : Nonlinear {
  static constexpr bool kBroadcasts = true;
  static constexpr unsigned kReads = kOutputs;
  static constexpr bool kRoundsAsWhole = true;

  /// Φ keeps the lower triangle, and halves its diagonal.
  static Tensor phi(const Tensor& x) {
    return matrix_band_part(x, -1, 0) - (matrix_band_part(x, 0, 0) / 2);
  }

  static Array eval(const Tensor& a) { return kernels::cholesky(detail::square_matrices(a)); }
  /// L⁻ᵀ Φ(Lᵀ g) L⁻¹.
  static void vjp(const Call& call, const Tensor& g, Sink& sink) {
    const Tensor upper = swap_last_axes(call.output());
    const Tensor half =
        triangular_solve(upper, phi(matmul(upper, matrix_band_part(g, -1, 0))), false);
    sink.add(0, symmetrised(triangular_solve(upper, swap_last_axes(half), false)));
  }
  /// L Φ(L⁻¹ t L⁻ᵀ).
  static Tensor jvp(const Call& call, Tangents t) {
    const Tensor& lower = call.output();
    const Tensor half = triangular_solve(lower, symmetrised(t[0].value_or(Tensor())));
    return matmul(lower, phi(triangular_solve(lower, swap_last_axes(half))));
  }
};

/// Passes its first input on, which must be zero in the columns that its second marks as tied.
struct RequireUntied : Linear {
  static constexpr bool kBroadcasts = true;
  static constexpr unsigned kReads = kInput1;

  static Tensor eval(const Tensor& x, const Tensor& is_tied) {
    if (any(is_tied && x != 0)) {
      fail<NumericsError>("the vectors of equal values have no derivative, in a matrix of shape ",
                          x.shape(),
                          "; matrix_function gives a function of a symmetric matrix one");
    }
    return x;
  }
  static void vjp(const Call& call, const Tensor& g, Sink& sink) {
    sink.add(0, apply(call.op(), RequireUntied(), g, call.input(1)));
  }
};

struct Eigh : Nonlinear {
  static constexpr bool kBroadcasts = true;
  static constexpr unsigned kReads = kOutputs;
  static constexpr bool kRoundsAsWhole = true;

  static std::vector<Tensor> eval(const Tensor& a) {
    const kernels::Eigensystem system = kernels::eigh(detail::square_matrices(a));
    return {system.values, system.vectors};
  }
  static void vjp(const Call& call, std::span<Tensor> g, Sink& sink) {
    const Tensor& v = call.output(1);
    const detail::Gaps gaps(call.output(0));
    const Tensor turns = matmul(v, gaps.require_untied(kEigh, g[1]), {.transpose_a = true});
    const Tensor inner = matrix_diag(g[0]) + (turns * gaps.inverses);
    sink.add(0, symmetrised(matmul(matmul(v, inner), v, {.transpose_b = true})));
  }
  static std::vector<Tensor> jvp(const Call& call, Tangents t) {
    const Tensor& v = call.output(1);
    const detail::Gaps gaps(call.output(0));
    const Tensor inner =
        matmul(v, matmul(symmetrised(t[0].value_or(Tensor())), v), {.transpose_a = true});
    return {matrix_diag_part(inner), gaps.undefined_if_tied(matmul(v, inner * gaps.inverses))};
  }
};

}  // namespace

detail::Gaps::Gaps(const Tensor& values) {
  const double resolution = values.dtype() == DType::float32 ? 1e-6 : 2e-12;
  const Tensor gaps = expand_dims(values, -2) - expand_dims(values, -1);
  const Tensor is_closed =
      abs(gaps) <= resolution * expand_dims(max(abs(values), -1, keepdims), -1);
  inverses = where(is_closed, 0.0, 1 / where(is_closed, 1.0, gaps));
  is_tied = sum(is_closed, -2, keepdims) > 1;
}

Tensor detail::Gaps::require_untied(const Op& op, const Tensor& g) const {
  return apply(op, RequireUntied(), g, is_tied);
}

Tensor detail::Gaps::undefined_if_tied(const Tensor& t) const {
  return where(is_tied, std::numeric_limits<double>::quiet_NaN(), t);
}

Tensor cholesky(const Tensor& a) { return apply(kCholesky, Cholesky(), a); }

Eigenpairs eigh(const Tensor& a) {
  const std::vector<Tensor> both = apply(kEigh, Eigh(), a);
  return {.values = both[0], .vectors = both[1]};
}

}  // namespace xtape
