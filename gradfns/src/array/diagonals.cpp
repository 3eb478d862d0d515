#include <algorithm>
#include <xtape/detail/moves.hpp>
#include <xtape/ops/diagonals.hpp>
#include <xtape/ops/pads.hpp>
#include <xtape/ops/reductions.hpp>

#include "../checks.hpp"

namespace xtape {
namespace {

XTAPE_OP(kDiag, "diag");
XTAPE_OP(kDiagPart, "diag_part");
XTAPE_OP(kMatrixDiag, "matrix_diag");
XTAPE_OP(kMatrixDiagPart, "matrix_diag_part");
XTAPE_OP(kTrace, "trace");
XTAPE_OP(kMatrixBandPart, "matrix_band_part");

/// The diagonal of the axes from `first_axis` on, seen as a matrix with `columns` columns.
RowChoice diagonal_rows(const Shape& whole, Index first_axis, const Shape& diagonal,
                        Index columns) {
  kernels::checked_size(whole);
  Array numbers(DType::int64, diagonal);
  for (Index i = 0; i < numbers.size(); ++i) {
    numbers.data<Index>()[i] = i * (columns + 1);
  }
  return {std::move(numbers), first_axis, whole.rank()};
}

RowChoice matrix_diagonal_rows(const Shape& shape) {
  const Index row_axis = shape.rank() - 2;
  return diagonal_rows(shape, row_axis, {std::min(shape[row_axis], shape.back())}, shape.back());
}

struct Band : Move {
  static constexpr auto kBatching = Batching::broadcasts;
  Index lower;
  Index upper;

  bool operator==(const Band&) const = default;
  [[nodiscard]] Array eval(const Operand& x) const {
    const Index rows = x->shape(-2);
    const Index columns = x->shape(-1);
    const Index size = kernels::item_size(x->dtype());
    Array y = detail::writable_value(x);
    for (Index line = 0; line * columns < y.size(); ++line) {
      const Index row = line % rows;
      const Index first = lower < 0 ? 0 : std::clamp<Index>(row - lower, 0, columns);
      const Index past = upper < 0 ? columns : std::min(row + upper + 1, columns);
      std::byte* start = y.data() + (line * columns * size);
      std::fill(start, start + (first * size), std::byte{0});
      std::fill(start + (past * size), start + (columns * size), std::byte{0});
    }
    return y;
  }
  void vjp(Tensor g, Sink& sink) const { sink.add(0, apply(kMatrixBandPart, *this, std::move(g))); }
};

}  // namespace

Tensor diag(const Tensor& x) {
  const auto body = [&] {
    detail::require_rank_at_least(x, 1, "x");
    const Shape shape = kernels::joined(x.shape(), x.shape());
    return detail::scatter(x, diagonal_rows(shape, 0, x.shape(), x.size()), shape);
  };
  return compose(kDiag, body, x);
}

Tensor diag_part(const Tensor& x) {
  const auto body = [&] {
    const Shape half = kernels::part(x.shape(), 0, x.rank() / 2);
    if (x.rank() == 0 || kernels::joined(half, half) != x.shape()) {
      fail<ShapeError>("shape ", x.shape(), " does not consist of two equal halves");
    }
    return detail::take(x, diagonal_rows(x.shape(), 0, half, kernels::checked_size(half)));
  };
  return compose(kDiagPart, body, x);
}

Tensor matrix_diag(const Tensor& x) {
  const auto body = [&] {
    detail::require_rank_at_least(x, 1, "x");
    const Shape shape = kernels::joined(x.shape(), {x.shape().back()});
    return detail::scatter(x, matrix_diagonal_rows(shape), shape);
  };
  return compose(kMatrixDiag, body, x);
}

Tensor matrix_diag_part(const Tensor& x) {
  const auto body = [&] {
    detail::require_rank_at_least(x, 2, "x");
    return detail::take(x, matrix_diagonal_rows(x.shape()));
  };
  return compose(kMatrixDiagPart, body, x);
}

Tensor matrix_diag(const Tensor& x, Integer k) {
  const auto body = [&] {
    const Index distance = k < 0 ? kernels::checked_multiply(k, -1) : Index{k};
    Paddings paddings(x.shape().size() + 1, {0, 0});
    const Tensor main = xtape::matrix_diag(x);
    paddings[x.rank() - (k < 0 ? 1 : 0)] = {distance, 0};
    paddings[x.rank() - (k < 0 ? 0 : 1)] = {0, distance};
    return pad(main, paddings);
  };
  return compose(kMatrixDiag, body, x);
}

Tensor matrix_diag_part(const Tensor& x, Integer k) {
  const auto body = [&] {
    detail::require_rank_at_least(x, 2, "x");
    const Index axis = x.rank() - (k < 0 ? 2 : 1);
    const Index extent = x.shape()[axis];
    if (k != 0 && (k >= extent || k <= -extent)) {
      fail<ShapeError>("the matrices of shape ", x.shape(), " have no diagonal k = ", Index{k});
    }
    return xtape::matrix_diag_part(detail::read_window(
        x, kernels::Window::along(x.shape(), axis, std::abs(k), extent - std::abs(k))));
  };
  return compose(kMatrixDiagPart, body, x);
}

Tensor trace(const Tensor& x) {
  return compose(kTrace, [&] { return sum(matrix_diag_part(x), -1); }, x);
}

Tensor matrix_band_part(const Tensor& x, Integer lower, Integer upper) {
  const OpName name(kMatrixBandPart.name);
  detail::require_rank_at_least(x, 2, "x");
  if (lower > x.shape(-2) || upper > x.shape(-1)) {
    fail<ShapeError>("the band (", Index{lower}, ", ", Index{upper},
                     ") is wider than the matrices of shape ", x.shape());
  }
  return apply(kMatrixBandPart, Band{.lower = lower, .upper = upper}, x);
}

}  // namespace xtape
