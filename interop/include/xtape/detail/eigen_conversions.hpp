#pragma once

#include <xtape/detail/eigen_traits.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/ops/layout.hpp>

namespace xtape {

/// An Eigen matrix, array or expression as a tensor, with the gradients of `Real`s. It has rank 1
/// if its type is a vector's, and otherwise rank 2.
template <class Derived>
Tensor to_tensor(const Eigen::DenseBase<Derived>& matrix) {
  const auto& plain = matrix.eval();
  const auto line = plain.template reshaped<Eigen::RowMajor>();
  const Tensor flat = std::vector<typename Derived::Scalar>(line.begin(), line.end());
  return Derived::IsVectorAtCompileTime ? flat : reshape(flat, {matrix.rows(), matrix.cols()});
}

/// A tensor of rank 2 or less as an Eigen matrix; a vector becomes one column. `T` is `Real`, which
/// keeps the gradient, or a plain number, which leaves the tape.
template <class T>
Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic> to_eigen(const Tensor& x) {
  using ByRows = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  if (x.rank() > 2) {
    kernels::fail<ShapeError>("to_eigen: the tensor must have rank 2 or less, but has shape ",
                              x.shape());
  }
  const Index rows = x.rank() > 0 ? x.shape(0) : 1;
  const Index columns = x.rank() > 1 ? x.shape(1) : 1;
  if constexpr (detail::IsReal<T>) {
    return Eigen::Map<const ByRows>(reals(x).data(), rows, columns);
  } else {
    using Stored =
        Eigen::Matrix<kernels::Stored<T>, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    const kernels::Array elements = detail::leave_tape(x, dtype_of<T>, false);
    return Eigen::Map<const Stored>(elements.data<kernels::Stored<T>>(), rows, columns)
        .template cast<T>();
  }
}

}  // namespace xtape
