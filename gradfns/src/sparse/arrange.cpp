#include <algorithm>
#include <xtape/detail/primitives.hpp>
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

SparseTensor in_order(Call& call, const Array& indices, const Tensor& values, const Shape& shape) {
  const Rows order = kernels::sorted_order(indices);
  const Array sorted = kernels::take(indices, order);
  return {{kernels::is_canonical(sorted)}, sorted, take(call, values, order), shape};
}

}  // namespace

SparseTensor sparse_reorder(const SparseTensor& x) {
  Call call(kSparseReorder, x.values());
  return in_order(call, value_of(x.indices()), x.values(), x.shape());
}

SparseTensor transpose(const SparseTensor& x, const Dims& permutation) {
  Call call(kSparseTranspose, x.values());
  const Dims order = detail::checked_permutation(permutation, x.shape());
  Shape shape;
  for (const Index axis : order) {
    shape.push_back(x.shape()[axis]);
  }
  return in_order(call, detail::coordinates_on(x, order), x.values(), shape);
}

SparseTensor transpose(const SparseTensor& x) {
  Dims order = kernels::iota(x.rank());
  std::ranges::reverse(order);
  return transpose(x, order);
}

SparseTensor coalesce(const SparseTensor& x) {
  Call call(kCoalesce, x.values());
  const auto [indices, places] = kernels::coalesce(value_of(x.indices()));
  return {{.canonical = true},
          indices,
          scatter(call, x.values(), places, {indices.shape()[0]}),
          x.shape()};
}

Tensor to_dense(const SparseTensor& x) {
  Call call(kToDense, x.values());
  kernels::checked_size(x.shape());
  return scatter(call, x.values(), kernels::rows_at(value_of(x.indices()), x.shape()), x.shape());
}

SparseTensor to_sparse(const Tensor& x) {
  Call call(kToSparse, x);
  Rows offsets = kernels::true_offsets(detail::value_as(x, DType::boolean));
  offsets.last_axis = x.rank();
  return {{.canonical = true},
          kernels::coordinates_of(offsets, x.shape()),
          take(call, x, offsets),
          x.shape()};
}

Tensor sum(const SparseTensor& x, const Axes& axes, bool keep_axes) {
  Call call(kSparseSum, x.values());
  const detail::Reduced reduced(x.shape(), axes);
  const Shape kept = kernels::reduced_shape(x.shape(), reduced.set(), false);
  const Shape shape = kernels::reduced_shape(x.shape(), reduced.set(), keep_axes);
  kernels::checked_size(kept);
  Rows rows = kernels::rows_at(detail::coordinates_on(x, reduced.list(false)), kept);
  rows.last_axis = shape.rank();
  const bool counts = x.dtype() == DType::boolean;
  return scatter(call, counts ? Tensor(detail::value_as(x.values(), DType::int64)) : x.values(),
                 rows, shape);
}

}  // namespace xtape
