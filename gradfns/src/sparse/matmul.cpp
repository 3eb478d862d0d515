#include <xtape/detail/primitives.hpp>
#include <xtape/ops/conversions.hpp>
#include <xtape/ops/layout.hpp>
#include <xtape/ops/sparse.hpp>

#include "entries.hpp"

namespace xtape {
namespace {

using kernels::Rows;

XTAPE_OP(kSparseMatmul, "sparse_matmul");

/// Where a sparse matrix has entries.
struct Pattern {
  Rows rows;
  Rows columns;
  Index row_count;
  Index column_count;

  [[nodiscard]] Pattern transposed() const { return {columns, rows, column_count, row_count}; }
};

/// How the dense factor's matrix lies in its tensor.
enum class Form : std::uint8_t { matrix, transposed, vector };

Tensor as_matrix(const Tensor& x, Form form) {
  if (form == Form::matrix) {
    return x;
  }
  return form == Form::vector ? expand_dims(x, 1) : transpose(x);
}

Tensor sampled_product(const Pattern& pattern, const Tensor& left, const Tensor& right);

Tensor product(Call& call, const Pattern& pattern, const Tensor& values, const Tensor& dense,
               Form form) {
  const DType dtype = kernels::promote(values.dtype(), dense.dtype());
  const Tensor y = kernels::spread_rows(
      detail::value_as(values, dtype), pattern.rows, pattern.columns,
      detail::value_as(as_matrix(detached(dense), form), dtype), pattern.row_count);
  return call.record(
      form == Form::vector ? squeeze(y, 1) : y,
      [pattern, form, values = call.save_for(1, values), dense = call.save_for(0, dense)](
          const Tensor& cotangent, Sink& sink) {
        const Tensor g = form == Form::vector ? expand_dims(cotangent, 1) : cotangent;
        if (sink.wants(0)) {
          sink.add(0, sampled_product(pattern, g, cast(conj(as_matrix(dense, form)), g.dtype())));
        }
        if (sink.wants(1)) {
          const Tensor factors = conj(values);
          Call again(kSparseMatmul, factors, g);
          const Tensor gradient = product(again, pattern.transposed(), factors, g, Form::matrix);
          sink.add(1, form == Form::vector ? squeeze(gradient, 1) : as_matrix(gradient, form));
        }
      });
}

/// The entries of `left rightᵀ` that lie in the pattern.
Tensor sampled_product(const Pattern& pattern, const Tensor& left, const Tensor& right) {
  Call call(kSparseMatmul, left, right);
  return call.record(
      kernels::pair_rows(value_of(left), pattern.rows, value_of(right), pattern.columns),
      [pattern, left = call.save_for(1, left), right = call.save_for(0, right)](const Tensor& g,
                                                                                Sink& sink) {
        for (std::size_t i = 0; i < 2; ++i) {
          if (sink.wants(i)) {
            const Tensor other = conj(i == 0 ? right : left);
            Call again(kSparseMatmul, g, other);
            sink.add(
                i, product(again, i == 0 ? pattern : pattern.transposed(), g, other, Form::matrix));
          }
        }
      });
}

}  // namespace

Tensor matmul(const SparseTensor& a, const Tensor& b, MatmulOptions options) {
  Call call(kSparseMatmul, a.values(), b);
  if (a.rank() != 2 || b.rank() < 1 || b.rank() > 2) {
    fail<ShapeError>("a must be a matrix and b a matrix or vector, but they have shapes ",
                     a.shape(), " and ", b.shape());
  }
  const auto coordinates = [&](Index axis) {
    return call.save(Rows{kernels::reshape(detail::coordinates_on(a, {axis}), {a.nnz()})});
  };
  const Pattern given{coordinates(0), coordinates(1), a.shape()[0], a.shape()[1]};
  const Pattern pattern = options.transpose_a ? given.transposed() : given;
  const Form matrix_form = options.transpose_b ? Form::transposed : Form::matrix;
  const Form form = b.rank() == 1 ? Form::vector : matrix_form;
  if (const Index inner = b.shape()[form == Form::transposed ? 1 : 0];
      inner != pattern.column_count) {
    fail<ShapeError>("a has shape ", a.shape(), " and b has shape ", b.shape(),
                     ", so their inner extents, ", pattern.column_count, " and ", inner,
                     ", differ");
  }
  return product(call, pattern, a.values(), b, form);
}

}  // namespace xtape
