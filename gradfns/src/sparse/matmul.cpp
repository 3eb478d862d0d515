#include <xtape/detail/moves.hpp>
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

/// The sparse matrix whose values are its first input, times the dense matrix that is its second.
struct SparseProduct : Nonlinear {
  Pattern pattern;

  static unsigned reads(unsigned tracked) { return detail::other_factors(tracked); }

  [[nodiscard]] Array eval(const Array& values, const Array& dense) const {
    const DType dtype = kernels::promote(values.dtype(), dense.dtype());
    return kernels::spread_rows(kernels::cast(values, dtype), pattern.rows, pattern.columns,
                                kernels::cast(dense, dtype), pattern.row_count);
  }
  void vjp(const Call& call, const Tensor& g, Sink& sink) const;
  [[nodiscard]] Tensor jvp(const Call& call, Tangents t) const {
    return detail::product_rule(*this, call, t);
  }
};

/// The entries of `left rightᵀ` that lie in the pattern.
struct SampledProduct : Nonlinear {
  Pattern pattern;

  static unsigned reads(unsigned tracked) { return detail::other_factors(tracked); }

  [[nodiscard]] Array eval(const Array& left, const Array& right) const {
    const DType dtype = kernels::promote(left.dtype(), right.dtype());
    return kernels::pair_rows(kernels::cast(left, dtype), pattern.rows, kernels::cast(right, dtype),
                              pattern.columns);
  }
  void vjp(const Call& call, const Tensor& g, Sink& sink) const {
    for (std::size_t i = 0; i < 2; ++i) {
      if (sink.wants(i)) {
        sink.add(i, apply(kSparseMatmul,
                          SparseProduct{.pattern = i == 0 ? pattern : pattern.transposed()}, g,
                          conj(call.input(1 - i))));
      }
    }
  }
  [[nodiscard]] Tensor jvp(const Call& call, Tangents t) const {
    return detail::product_rule(*this, call, t);
  }
};

void SparseProduct::vjp(const Call& call, const Tensor& g, Sink& sink) const {
  if (sink.wants(0)) {
    sink.add(0, apply(kSparseMatmul, SampledProduct{.pattern = pattern}, g, conj(call.input(1))));
  }
  if (sink.wants(1)) {
    sink.add(1, apply(kSparseMatmul, SparseProduct{.pattern = pattern.transposed()},
                      conj(call.input(0)), g));
  }
}

}  // namespace

Tensor matmul(const SparseTensor& a, const Tensor& b, MatmulOptions options) {
  const auto body = [&] {
    if (a.rank() != 2 || b.rank() < 1 || b.rank() > 2) {
      fail<ShapeError>("a must be a matrix and b a matrix or vector, but they have shapes ",
                       a.shape(), " and ", b.shape());
    }
    const auto coordinates = [&](Index axis) {
      return Rows{kernels::reshape(detail::coordinates_on(a, {axis}), {a.nnz()})};
    };
    const Pattern given{coordinates(0), coordinates(1), a.shape()[0], a.shape()[1]};
    const Pattern pattern = options.transpose_a ? given.transposed() : given;
    const Tensor dense = b.rank() == 1 ? expand_dims(b, 1) : options.transpose_b ? transpose(b) : b;
    if (dense.shape(0) != pattern.column_count) {
      fail<ShapeError>("a has shape ", a.shape(), " and b has shape ", b.shape(),
                       ", so their inner extents, ", pattern.column_count, " and ", dense.shape(0),
                       ", differ");
    }
    const Tensor y = apply(kSparseMatmul, SparseProduct{.pattern = pattern}, a.values(), dense);
    return b.rank() == 1 ? squeeze(y, 1) : y;
  };
  return compose(kSparseMatmul, body, a.values(), b);
}

}  // namespace xtape
