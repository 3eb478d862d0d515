#include <algorithm>
#include <ostream>
#include <xtape/sparse_tensor.hpp>

#include "entries.hpp"

namespace xtape {
namespace {

void require_one_value_each(const Tensor& values, Index entries) {
  if (values.shape() != Shape{entries}) {
    fail<ShapeError>("values has shape ", values.shape(), ", but must be a vector for the ",
                     entries, " rows of indices");
  }
}

}  // namespace

SparseTensor::SparseTensor(const Tensor& indices, Tensor values, Shape dense_shape)
    : values_(std::move(values)), shape_(std::move(dense_shape)) {
  const kernels::OpName name("SparseTensor");
  if (shape_.rank() > kMaxRank ||
      std::ranges::any_of(shape_, [](Index extent) { return extent < 0; })) {
    fail<ShapeError>("dense_shape ", shape_, " must have at most ", kMaxRank,
                     " extents, none negative");
  }
  const Array matrix = detail::index_matrix(indices, "indices");
  if (matrix.shape()[1] != shape_.rank()) {
    fail<ShapeError>("indices has shape ", indices.shape(),
                     ", but must have a column for each axis of dense_shape ", shape_);
  }
  require_one_value_each(values_, matrix.shape()[0]);
  kernels::check_coordinates(matrix, shape_);
  canonical_ = kernels::is_canonical(matrix);
  indices_ = matrix;
}

SparseTensor::SparseTensor(detail::KnownEntries known, Tensor indices, Tensor values,
                           Shape dense_shape)
    : indices_(std::move(indices)),
      values_(std::move(values)),
      shape_(std::move(dense_shape)),
      canonical_(known.canonical) {}

SparseTensor SparseTensor::with_values(Tensor values) const {
  const kernels::OpName name("with_values");
  require_one_value_each(values, nnz());
  return {{canonical_}, indices_, std::move(values), shape_};
}

std::ostream& operator<<(std::ostream& out, const SparseTensor& x) {
  constexpr Index kAtEachEnd = 10;
  out << "SparseTensor of shape " << x.shape() << " with " << x.nnz()
      << (x.nnz() == 1 ? " entry" : " entries");
  const Array indices = value_of(x.indices());
  for (Index i = 0; i < x.nnz(); ++i) {
    if (i == kAtEachEnd && x.nnz() > 2 * kAtEachEnd) {
      out << "\n  ...";
      i = x.nnz() - kAtEachEnd;
    }
    out << "\n  " << Dims(indices.elements<Index>().subspan(i * x.rank(), x.rank())) << ": "
        << detached(x.values())(i);
  }
  return out;
}

}  // namespace xtape
