#include <xtape/detail/primitives.hpp>
#include <xtape/kernels/lapack.hpp>
#include <xtape/ops/creation.hpp>
#include <xtape/ops/diagonals.hpp>
#include <xtape/ops/elementwise.hpp>
#include <xtape/ops/layout.hpp>
#include <xtape/ops/linalg.hpp>
#include <xtape/ops/products.hpp>

#include "square.hpp"

namespace xtape {
namespace {

using detail::swap_last_axes;

XTAPE_OP(kSolve, "solve", Gradient::fallible);
XTAPE_OP(kTriangularSolve, "triangular_solve", Gradient::fallible);
XTAPE_OP(kInverse, "inverse");

/// Which part of a system's matrix is read.
enum class Part : std::uint8_t { whole, lower, upper };

Array solve_batch(const Array& a, const Array& b, Part part) {
  const auto batch_of = [](const Array& x) { return kernels::part(x.shape(), 0, x.rank() - 2); };
  const Shape batch = kernels::broadcast_shapes(batch_of(a), batch_of(b));
  const DType dtype = kernels::promote(a.dtype(), b.dtype());
  const auto spread = [&](const Array& x) {
    return kernels::broadcast_to(kernels::cast(x, dtype),
                                 kernels::spliced(x.shape(), 0, x.rank() - 2, batch));
  };
  return part == Part::whole ? kernels::solve(spread(a), spread(b))
                             : kernels::triangular_solve(spread(a), spread(b), part == Part::lower);
}

Tensor record_solve(const detail::Op& op, const Tensor& a, const Tensor& b, Part part) {
  Call call(op, a, b);
  const Array matrix = detail::square_matrices(a);
  detail::require_rank_at_least(b, 1, "b");
  const bool is_vector = b.rank() == 1;
  const auto as_columns = [is_vector](const Tensor& t) {
    return is_vector ? expand_dims(t, -1) : t;
  };
  const auto from_columns = [is_vector](const Tensor& t) { return is_vector ? squeeze(t, -1) : t; };
  const Array columns = detail::real_value(as_columns(detached(b)), "b");
  if (columns.shape()[columns.rank() - 2] != a.shape().back()) {
    fail<ShapeError>("a has shape ", a.shape(), " and b has shape ", b.shape(),
                     ", so their rows differ in number");
  }
  Tensor x = from_columns(solve_batch(matrix, columns, part));
  call.output(x);
  call.record([=, a = call.save(a), x = call.save_for(0, x)](const Tensor& g, Sink& sink) {
    const Tensor db = part == Part::whole
                          ? solve(swap_last_axes(a), as_columns(g))
                          : triangular_solve(swap_last_axes(a), as_columns(g), part == Part::upper);
    sink.add(1, from_columns(db));
    if (sink.wants(0)) {
      sink.add(0, matrix_band_part(-matmul(db, as_columns(x), {.transpose_b = true}),
                                   part == Part::upper ? 0 : -1, part == Part::lower ? 0 : -1));
    }
  });
  return x;
}

}  // namespace

Tensor solve(const Tensor& a, const Tensor& b) { return record_solve(kSolve, a, b, Part::whole); }

Tensor triangular_solve(const Tensor& a, const Tensor& b, bool lower) {
  return record_solve(kTriangularSolve, a, b, lower ? Part::lower : Part::upper);
}

Tensor inverse(const Tensor& a) {
  Call call(kInverse, a);
  const Array matrix = detail::square_matrices(a);
  Tensor y = a.size() == 0 ? matrix
                           : solve_batch(matrix, value_of(eye(a.shape().back(), matrix.dtype())),
                                         Part::whole);
  call.output(y);
  call.record([y = call.save(y)](const Tensor& g, Sink& sink) {
    sink.add(0, -matmul(matmul(y, g, {.transpose_a = true}), y, {.transpose_b = true}));
  });
  return y;
}

}  // namespace xtape
