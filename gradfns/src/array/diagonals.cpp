#include <algorithm>
#include <cstring>
#include <xtape/detail/primitives.hpp>
#include <xtape/kernels/reduce.hpp>
#include <xtape/ops/diagonals.hpp>
#include <xtape/ops/layout.hpp>
#include <xtape/ops/reductions.hpp>

#include "../checks.hpp"

namespace xtape {
namespace {

using kernels::Rows;

XTAPE_OP(kDiag, "diag");
XTAPE_OP(kDiagPart, "diag_part");
XTAPE_OP(kMatrixDiag, "matrix_diag");
XTAPE_OP(kMatrixDiagPart, "matrix_diag_part");
XTAPE_OP(kTrace, "trace");
XTAPE_OP(kMatrixBandPart, "matrix_band_part");

/// The diagonal of the axes from `first_axis` on, seen as a matrix with `columns` columns.
Rows diagonal_rows(const Shape& whole, Index first_axis, const Shape& diagonal, Index columns) {
  kernels::checked_size(whole);
  Array numbers(DType::int64, diagonal);
  for (Index i = 0; i < numbers.size(); ++i) {
    numbers.data<Index>()[i] = i * (columns + 1);
  }
  return {std::move(numbers), first_axis, whole.rank()};
}

Rows matrix_diagonal_rows(const Shape& shape) {
  const Index row_axis = shape.rank() - 2;
  return diagonal_rows(shape, row_axis, {std::min(shape[row_axis], shape.back())}, shape.back());
}

}  // namespace

Tensor diag(const Tensor& x) {
  Call call(kDiag, x);
  detail::require_rank_at_least(x, 1, "x");
  const Shape shape = kernels::joined(x.shape(), x.shape());
  return scatter(call, x, diagonal_rows(shape, 0, x.shape(), x.size()), shape);
}

Tensor diag_part(const Tensor& x) {
  Call call(kDiagPart, x);
  const Shape half = kernels::part(x.shape(), 0, x.rank() / 2);
  if (x.rank() == 0 || kernels::joined(half, half) != x.shape()) {
    fail<ShapeError>("shape ", x.shape(), " does not consist of two equal halves");
  }
  return take(call, x, diagonal_rows(x.shape(), 0, half, kernels::checked_size(half)));
}

Tensor matrix_diag(const Tensor& x) {
  Call call(kMatrixDiag, x);
  detail::require_rank_at_least(x, 1, "x");
  const Shape shape = kernels::joined(x.shape(), {x.shape().back()});
  return scatter(call, x, matrix_diagonal_rows(shape), shape);
}

Tensor matrix_diag_part(const Tensor& x) {
  Call call(kMatrixDiagPart, x);
  detail::require_rank_at_least(x, 2, "x");
  return take(call, x, matrix_diagonal_rows(x.shape()));
}

Tensor trace(const Tensor& x) {
  Call call(kTrace, x);
  detail::require_rank_at_least(x, 2, "x");
  return call.record(
      sum(kernels::matrix_diagonal(value_of(x)), -1), [](const Tensor& g, Sink& sink) {
        const Shape shape = sink.shape(0);
        const Rows rows = matrix_diagonal_rows(shape);
        sink.add_at(0, rows, broadcast_to(expand_dims(g, -1), rows.chosen_shape(shape)));
      });
}

Tensor matrix_band_part(const Tensor& x, Integer lower, Integer upper) {
  Call call(kMatrixBandPart, x);
  detail::require_rank_at_least(x, 2, "x");
  const Index rows = x.shape()[x.rank() - 2];
  const Index columns = x.shape().back();
  if (lower > rows || upper > columns) {
    fail<ShapeError>("the band (", Index{lower}, ", ", Index{upper},
                     ") is wider than the matrices of shape ", x.shape());
  }
  Array y = kernels::copy(value_of(x));
  const Index size = kernels::item_size(x.dtype());
  for (Index line = 0; line * columns < y.size(); ++line) {
    const Index row = line % rows;
    const Index first = lower < 0 ? 0 : std::clamp<Index>(row - lower, 0, columns);
    const Index past = upper < 0 ? columns : std::min(row + upper + 1, columns);
    std::byte* start = y.data() + (line * columns * size);
    std::fill(start, start + (first * size), std::byte{0});
    std::fill(start + (past * size), start + (columns * size), std::byte{0});
  }
  return call.record(std::move(y), [lower, upper](const Tensor& g, Sink& sink) {
    sink.add(0, matrix_band_part(g, lower, upper));
  });
}

}  // namespace xtape
