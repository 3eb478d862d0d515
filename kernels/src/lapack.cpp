#include <cblas.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <string>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/kernels/lapack.hpp>
#include <xtape/kernels/matmul.hpp>
#include <xtape/kernels/pool.hpp>
#include <xtape/kernels/scan.hpp>

#include "blas_turn.hpp"

// Without these, LAPACKE takes C's complex types.
#define lapack_complex_float std::complex<float>    // NOLINT(readability-identifier-naming)
#define lapack_complex_double std::complex<double>  // NOLINT(readability-identifier-naming)
#include <lapacke.h>

namespace xtape::kernels {
namespace {

/// A float64 copy of a batch of matrices, in LAPACK's column-major order.
class Batch {
 public:
  explicit Batch(const Array& x)
      : rows(blas_extent(x.shape()[x.rank() - 2])),
        columns(blas_extent(x.shape().back())),
        dtype_(x.dtype()),
        storage_(writable(cast(swap_last_axes(x), DType::float64))) {}

  /// How many matrices have elements.
  [[nodiscard]] Index count() const {
    return storage_.size() == 0 ? 0 : storage_.size() / rows / columns;
  }
  [[nodiscard]] double* operator[](Index i) const {
    return storage_.data<double>() + (i * rows * columns);
  }
  [[nodiscard]] double& operator()(Index i, Index row, Index column) const {
    return (*this)[i][(column * rows) + row];
  }
  [[nodiscard]] Array result() const { return cast(swap_last_axes(storage_), dtype_); }

  void symmetrise() const {
    for (Index i = 0; i < count(); ++i) {
      for (Index column = 0; column < columns; ++column) {
        for (Index row = column + 1; row < rows; ++row) {
          (*this)(i, row, column) = ((*this)(i, row, column) / 2) + ((*this)(i, column, row) / 2);
          (*this)(i, column, row) = 0;
        }
      }
    }
  }

  const int rows;
  const int columns;

 private:
  DType dtype_;
  Array storage_;
};

Array finite(const Array& a) {
  if (const Index offset = find_non_finite(a); offset >= 0) {
    fail<NumericsError>("element ", unravel(offset, a.shape()), " of the matrix is not finite");
  }
  return a;
}

/// Throws unless LAPACK's `info` reports success for matrix `i` of `a`.
void check(int info, const Array& a, Index i, const char* fault) {
  if (info == LAPACK_WORK_MEMORY_ERROR) {
    fail<ShapeError>("out of memory for a matrix of shape ", a.shape());
  }
  if (info != 0) {
    const std::string which =
        a.rank() == 2 ? "" : text(" at ", unravel(i, part(a.shape(), 0, a.rank() - 2)));
    fail<NumericsError>("the matrix", which, " of shape ", a.shape(), ' ', fault);
  }
}

/// LAPACK counts a workspace of about 2n² numbers in 32 bits.
const Array& within_workspace(const Array& a) {
  constexpr Index kLargestOrder = 32'766;
  if (a.size() > 0 && std::min(a.shape()[a.rank() - 2], a.shape().back()) > kLargestOrder) {
    fail<ShapeError>("a matrix of shape ", a.shape(),
                     " is too large to decompose: the limit of its order is ", kLargestOrder);
  }
  return a;
}

void scale_rows(const Batch& x, Index i, const PoolVector<double>& factors) {
  for (Index column = 0; column < x.columns; ++column) {
    std::ranges::transform(factors, std::span(&x(i, 0, column), factors.size()), &x(i, 0, column),
                           std::multiplies());
  }
}

}  // namespace

Array solve(const Array& a, const Array& b) {
  const Batch lu(finite(a));
  const Batch x(b);
  const int n = lu.rows;
  const auto length = static_cast<std::size_t>(lu.count() == 0 ? 0 : n);
  PoolVector<int> pivots(length);
  PoolVector<double> row_scale(length);
  PoolVector<double> column_scale(length);
  const BlasTurn turn;
  for (Index i = 0; i < lu.count(); ++i) {
    // Scaling by powers of two is exact, and keeps mere units from passing for singularity.
    double unused = 0;
    check(LAPACKE_dgeequb(LAPACK_COL_MAJOR, n, n, lu[i], n, row_scale.data(), column_scale.data(),
                          &unused, &unused, &unused),
          a, i, "is singular");
    scale_rows(lu, i, row_scale);
    for (int column = 0; const double factor : column_scale) {
      cblas_dscal(n, factor, &lu(i, 0, column++), 1);
    }
    const double norm = LAPACKE_dlange(LAPACK_COL_MAJOR, '1', n, n, lu[i], n);
    check(LAPACKE_dgetrf(LAPACK_COL_MAJOR, n, n, lu[i], n, pivots.data()), a, i, "is singular");
    double conditioning = 0;
    check(LAPACKE_dgecon(LAPACK_COL_MAJOR, '1', n, lu[i], n, norm, &conditioning), a, i,
          "is singular");
    check(conditioning < std::numeric_limits<double>::epsilon() / 2 ? 1 : 0, a, i,
          "is singular to working precision");
    if (x.columns > 0) {
      scale_rows(x, i, row_scale);
      // The plain routine refuses a NaN in the right-hand side, which should only propagate.
      LAPACKE_dgetrs_work(LAPACK_COL_MAJOR, 'N', n, x.columns, lu[i], n, pivots.data(), x[i], n);
      scale_rows(x, i, column_scale);
    }
  }
  return x.result();
}

Array triangular_solve(const Array& a, const Array& b, bool lower) {
  const Batch triangle(a);
  const Batch x(b);
  const int n = triangle.rows;
  const BlasTurn turn;
  for (Index i = 0; i < x.count(); ++i) {
    check(LAPACKE_dtrtrs_work(LAPACK_COL_MAJOR, lower ? 'L' : 'U', 'N', 'N', n, x.columns,
                              triangle[i], n, x[i], n),
          a, i, "is singular: it has a zero on its diagonal");
  }
  return x.result();
}

Array signed_pivots(const Array& a) {
  const Batch lu(finite(a));
  const int n = lu.rows;
  Array out(DType::float64, part(a.shape(), 0, a.rank() - 1));
  PoolVector<int> swaps(static_cast<std::size_t>(lu.count() == 0 ? 0 : n));
  const BlasTurn turn;
  for (Index i = 0; i < lu.count(); ++i) {
    LAPACKE_dgetrf_work(LAPACK_COL_MAJOR, n, n, lu[i], n, swaps.data());
    for (Index k = 0; const int swapped_with : swaps) {
      out.data<double>()[(i * n) + k] = swapped_with == k + 1 ? lu(i, k, k) : -lu(i, k, k);
      ++k;
    }
  }
  return out;
}

Array cholesky(const Array& a) {
  const Batch factor(finite(a));
  factor.symmetrise();
  const BlasTurn turn;
  for (Index i = 0; i < factor.count(); ++i) {
    check(LAPACKE_dpotrf(LAPACK_COL_MAJOR, 'L', factor.rows, factor[i], factor.rows), a, i,
          "is not positive definite");
  }
  return factor.result();
}

Eigensystem eigh(const Array& a) {
  const Batch vectors(finite(within_workspace(a)));
  vectors.symmetrise();
  const int n = vectors.rows;
  const Array values(DType::float64, part(a.shape(), 0, a.rank() - 1));
  const BlasTurn turn;
  for (Index i = 0; i < vectors.count(); ++i) {
    check(LAPACKE_dsyevd(LAPACK_COL_MAJOR, 'V', 'L', n, vectors[i], n,
                         values.data<double>() + (i * n)),
          a, i, "has eigenvalues that do not converge");
    // LAPACK's signs jump from one matrix to the next; these vary smoothly almost everywhere.
    for (Index column = 0; column < n; ++column) {
      double* vector = &vectors(i, 0, column);
      cblas_dscal(n, std::copysign(1.0, vector[cblas_idamax(n, vector, 1)]), vector, 1);
    }
  }
  return {cast(values, a.dtype()), vectors.result()};
}

SingularValues svd(const Array& a) {
  const Batch work(finite(within_workspace(a)));
  const int m = work.rows;
  const int n = work.columns;
  const int k = std::min(m, n);
  const Shape batch = part(a.shape(), 0, a.rank() - 2);
  const Array u(DType::float64, joined(batch, {k, m}));
  const Array values(DType::float64, joined(batch, {k}));
  const Array v_transposed(DType::float64, joined(batch, {n, k}));
  const BlasTurn turn;
  for (Index i = 0; i < work.count(); ++i) {
    check(LAPACKE_dgesdd(LAPACK_COL_MAJOR, 'S', m, n, work[i], m, values.data<double>() + (i * k),
                         u.data<double>() + (i * k * m), m,
                         v_transposed.data<double>() + (i * n * k), k),
          a, i, "has singular values that do not converge");
  }
  return {swap_last_axes(u), values, swap_last_axes(v_transposed)};
}

}  // namespace xtape::kernels
