#include <algorithm>
#include <xtape/detail/moves.hpp>
#include <xtape/ops/sparse.hpp>

#include "../math/reduced.hpp"
#include "entries.hpp"

// The sparse ops that only move or add up entries, and so are each a gather or a scatter.
namespace xtape {
namespace {

using kernels::Rows;

XTAPE_OP(kSparseReorder, "sparse_reorder");
XTAPE_OP(kSparseTranspose, "sparse_transpose");
XTAPE_OP(kCoalesce, "coalesce");
XTAPE_OP(kToDense, "to_dense");
XTAPE_OP(kToSparse, "to_sparse");
XTAPE_OP(kSparseSum, "sparse_sum");

Tensor taken(const Op& op, const Tensor& x, const Rows& rows) {
  return compose(op, [&] { return detail::take(x, detail::choice_of(rows)); }, x);
}

Tensor scattered(const Op& op, const Tensor& x, const Rows& rows, const Shape& shape) {
  return compose(op, [&] { return detail::scatter(x, detail::choice_of(rows), shape); }, x);
}

SparseTensor in_order(const Op& op, const Array& indices, const Tensor& values,
                      const Shape& shape) {
  const Rows order = kernels::sorted_order(indices);
  const Array sorted = kernels::take(indices, order);
  return {{kernels::is_canonical(sorted)}, sorted, taken(op, values, order), shape};
}

}  // namespace

SparseTensor sparse_reorder(const SparseTensor& x) {
  const OpName name(kSparseReorder.name);
  return in_order(kSparseReorder, value_of(x.indices()), x.values(), x.shape());
}

SparseTensor transpose(const SparseTensor& x, const Dims& permutation) {
  const OpName name(kSparseTranspose.name);
  const Dims order = detail::checked_permutation(permutation, x.shape());
  Shape shape;
  for (const Index axis : order) {
    shape.push_back(x.shape()[axis]);
  }
  return in_order(kSparseTranspose, detail::coordinates_on(x, order), x.values(), shape);
}

SparseTensor transpose(const SparseTensor& x) {
  Dims order = kernels::iota(x.rank());
  std::ranges::reverse(order);
  return transpose(x, order);
}

SparseTensor coalesce(const SparseTensor& x) {
  const OpName name(kCoalesce.name);
  const auto [indices, places] = kernels::coalesce(value_of(x.indices()));
  return {{.canonical = true},
          indices,
          scattered(kCoalesce, x.values(), places, {indices.shape()[0]}),
          x.shape()};
}

Tensor to_dense(const SparseTensor& x) {
  const OpName name(kToDense.name);
  kernels::checked_size(x.shape());
  return scattered(kToDense, x.values(), kernels::rows_at(value_of(x.indices()), x.shape()),
                   x.shape());
}

SparseTensor to_sparse(const Tensor& x) {
  const OpName name(kToSparse.name);
  Rows offsets = kernels::true_offsets(detail::value_as(x, DType::boolean));
  offsets.last_axis = x.rank();
  return {{.canonical = true},
          kernels::coordinates_of(offsets, x.shape()),
          taken(kToSparse, x, offsets),
          x.shape()};
}

Tensor sum(const SparseTensor& x, const Axes& axes, bool keep_axes) {
  const OpName name(kSparseSum.name);
  const detail::Reduced reduced(x.shape(), axes, keep_axes);
  const Shape kept = kernels::reduced_shape(x.shape(), reduced.set(), false);
  const Shape shape = kernels::reduced_shape(x.shape(), reduced.set(), keep_axes);
  kernels::checked_size(kept);
  Rows rows = kernels::rows_at(detail::coordinates_on(x, reduced.list(false)), kept);
  rows.last_axis = shape.rank();
  const bool counts = x.dtype() == DType::boolean;
  return scattered(kSparseSum, counts ? cast(x.values(), DType::int64) : x.values(), rows, shape);
}

}  // namespace xtape
