#include <limits>
#include <xtape/kernels/lapack.hpp>
#include <xtape/ops.hpp>

#include "square.hpp"

namespace xtape {
namespace {

using detail::swap_last_axes;

XTAPE_SHARED_OP(kSvd, "svd", fallible);
XTAPE_SHARED_OP(kPinv, "pinv", plain);
XTAPE_SHARED_OP(kLstsq, "lstsq", plain);

Array real_matrices(const Tensor& a) {
  detail::require_rank_at_least(a, 2, "a");
  return detail::real_value(a, "a");
}

Tensor transposed_times(const Tensor& a, const Tensor& b) {
  return matmul(a, b, {.transpose_a = true});
}
Tensor times_transposed(const Tensor& a, const Tensor& b) {
  return matmul(a, b, {.transpose_b = true});
}

struct Svd : Nonlinear {
  static constexpr auto kBatching = Batching::broadcasts;
  static constexpr unsigned kReads = kOutputs;
  static constexpr bool kRoundsAsWhole = true;

  /// What both rules need of the factors.
  struct Parts {
    explicit Parts(const Call& call)
        : u(call.output(0)),
          v(swap_last_axes(call.output(2))),
          row(expand_dims(call.output(1), -2)),
          gaps(call.output(1)) {
      // A zero is tied with the null space, or else with its own negative.
      const Tensor is_zero =
          row <= (u.dtype() == DType::float32 ? 1e-6 : 2e-15) * max(row, -1, keepdims);
      gaps.is_tied = gaps.is_tied || is_zero;
      inverse_row = where(is_zero, 0.0, 1 / where(is_zero, 1.0, row));
      const Tensor sums = row + swap_last_axes(row);
      couplings = gaps.inverses / where(sums == 0, 1.0, sums);
    }

    /// The part of `x` outside the span of `basis`, over the singular values.
    [[nodiscard]] Tensor outside(const Tensor& basis, const Tensor& x) const {
      return basis.shape(-2) == basis.shape(-1)
                 ? zeros_like(x)
                 : (x - matmul(basis, transposed_times(basis, x))) * inverse_row;
    }

    Tensor u;
    Tensor v;
    Tensor row;  ///< The singular values.
    detail::Gaps gaps;
    Tensor inverse_row;
    Tensor couplings;  ///< At (i, j), 1 / (sⱼ² - sᵢ²).
  };

  static std::vector<Tensor> eval(const Tensor& a) {
    const Array matrices = real_matrices(a);
    const kernels::SingularValues factors = kernels::svd(matrices);
    return {kernels::cast(factors.u, matrices.dtype()),
            kernels::cast(factors.values, matrices.dtype()),
            kernels::cast(factors.v_transposed, matrices.dtype())};
  }

  static void vjp(const Call& call, std::span<Tensor> g, Sink& sink) {
    const Parts p(call);
    const Tensor gu = p.gaps.require_untied(kSvd, g[0]);
    const Tensor gv = p.gaps.require_untied(kSvd, swap_last_axes(g[2]));
    const auto turn = [&](const Tensor& basis, const Tensor& x) {
      const Tensor inner = transposed_times(basis, x);
      return p.couplings * (inner - swap_last_axes(inner));
    };
    const Tensor inner =
        matrix_diag(g[1]) + (turn(p.u, gu) * p.row) + (swap_last_axes(p.row) * turn(p.v, gv));
    sink.add(0, times_transposed(matmul(p.u, inner) + p.outside(p.u, gu), p.v) +
                    times_transposed(p.u, p.outside(p.v, gv)));
  }

  static std::vector<Tensor> jvp(const Call& call, Tangents t) {
    const Parts p(call);
    const Tensor change = t[0].value_or(Tensor());
    const Tensor right = matmul(change, p.v);
    const Tensor inner = transposed_times(p.u, right);
    const auto turned = [&](const Tensor& basis, const Tensor& scaled, const Tensor& whole) {
      return p.gaps.undefined_if_tied(
          matmul(basis, p.couplings * (scaled + swap_last_axes(scaled))) + p.outside(basis, whole));
    };
    return {
        turned(p.u, inner * p.row, right), matrix_diag_part(inner),
        swap_last_axes(turned(p.v, swap_last_axes(p.row) * inner, transposed_times(change, p.u)))};
  }
};

struct Pinv : Nonlinear {
  static constexpr auto kBatching = Batching::broadcasts;
  static constexpr unsigned kReads = kInput0 | kOutputs;
  static constexpr bool kRoundsAsWhole = true;
  double cutoff;

  bool operator==(const Pinv&) const = default;
  [[nodiscard]] Tensor eval(const Tensor& a) const {
    const Array matrices = real_matrices(a);
    const kernels::SingularValues factors = kernels::svd(matrices);
    const Tensor s = expand_dims(Tensor(factors.values), -1);
    const Tensor scaled =
        Tensor(factors.v_transposed) * where(s > cutoff * max(s, -2, keepdims), 1 / s, 0.0);
    return cast(matmul(scaled, Tensor(factors.u), {true, true}), matrices.dtype());
  }

  /// Golub and Pereyra's formula, with each projection applied as it comes.
  static Tensor jvp(const Call& call, Tangents t) {
    const Tensor& a = call.input();
    const Tensor& p = call.output();
    const Tensor change = t[0].value_or(Tensor());
    const Tensor left = times_transposed(times_transposed(p, p), change);
    const Tensor right = transposed_times(matmul(p, change), p);
    return left + right - matmul(matmul(left, a) + matmul(p, change), p) -
           matmul(matmul(p, a), right);
  }

  static void vjp(const Call& call, const Tensor& g, Sink& sink) {
    const Tensor& a = call.input();
    const Tensor& p = call.output();
    const Tensor left = transposed_times(g, times_transposed(p, p));
    const Tensor right = transposed_times(p, times_transposed(p, g));
    sink.add(0, left + right - matmul(a, matmul(p, left)) - matmul(right, matmul(p, a)) -
                    transposed_times(p, times_transposed(g, p)));
  }
};

}  // namespace

SvdFactors svd(Operand a) {
  const std::vector<Tensor> all = apply(kSvd, Svd(), *a);
  return {.u = all[0], .s = all[1], .vh = all[2]};
}

Tensor pinv(Operand a, double cutoff) {
  const OpName name(kPinv.name);
  if (!(cutoff >= 0)) {
    fail<ShapeError>("cutoff is ", cutoff, ", but must not be negative");
  }
  return apply(kPinv, Pinv{.cutoff = cutoff}, *a);
}

Tensor lstsq(Operand a, Operand b) {
  const auto body = [&] {
    detail::require_rank_at_least(*a, 2, "a");
    detail::require_rank_at_least(*b, 1, "b");
    detail::require_not_complex(b->dtype(), "b");
    if (b->shape(b->rank() == 1 ? 0 : -2) != a->shape(-2)) {
      fail<ShapeError>("a has shape ", a->shape(), " and b has shape ", b->shape(),
                       ", so their rows differ in number");
    }
    const double epsilon = kernels::epsilon_of(a->dtype());
    return matmul(pinv(*a, epsilon * static_cast<double>(std::max(a->shape(-2), a->shape(-1)))),
                  *b);
  };
  return compose(kLstsq, body, *a, *b);
}

}  // namespace xtape
