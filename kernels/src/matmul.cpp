#include <cblas.h>

#include <limits>
#include <numeric>
#include <ranges>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/kernels/matmul.hpp>
#include <xtape/kernels/plain_loop.hpp>
#include <xtape/kernels/small_algebra.hpp>

#include "blas_turn.hpp"

namespace xtape::kernels {
namespace {

/// A batch of matrices whose rows, or else columns, are contiguous.
class Matrices {
 public:
  Matrices(const Array& x, const Shape& batch)
      : rows_(x.shape()[x.rank() - 2]), columns_(x.shape().back()) {
    const Array laid_out = is_blas_layout(x) ? x : copy(x);
    transposed_ = !lies_in_lines(laid_out, 1);
    const Index lines = x.rank() - (transposed_ ? 1 : 2);
    const Index length = transposed_ ? rows_ : columns_;
    leading_ = blas_extent(x.shape()[lines] == 1 ? length : laid_out.strides()[lines]);
    array_ = broadcast_to(laid_out, joined(batch, {rows_, columns_}));
  }

  [[nodiscard]] CBLAS_TRANSPOSE order() const { return transposed_ ? CblasTrans : CblasNoTrans; }
  [[nodiscard]] int leading() const { return leading_; }
  [[nodiscard]] int row_step() const { return transposed_ ? 1 : leading_; }
  [[nodiscard]] int column_step() const { return transposed_ ? leading_ : 1; }

  template <class T>
  [[nodiscard]] const T* at(const Dims& position) const {
    return array_.data<T>() +
           std::inner_product(position.begin(), position.end(), array_.strides().begin(), Index{0});
  }

 private:
  /// Whether each matrix has contiguous lines along its axis `along`, which do not overlap.
  static bool lies_in_lines(const Array& x, Index along) {
    const Index inner = x.rank() - 2 + along;
    const Index outer = x.rank() - 1 - along;
    return (x.shape()[inner] == 1 || x.strides()[inner] == 1) &&
           (x.shape()[outer] == 1 || x.strides()[outer] >= x.shape()[inner]);
  }
  static bool is_blas_layout(const Array& x) { return lies_in_lines(x, 1) || lies_in_lines(x, 0); }

  Index rows_;
  Index columns_;
  bool transposed_;
  int leading_;
  Array array_;
};

struct Extents {
  int m;
  int n;
  int k;
};

template <class T>
void multiply(Extents size, const Matrices& a, const Matrices& b, const Dims& position, T* c) {
  const int m = size.m;
  const int n = size.n;
  const int k = size.k;
  const T* left = a.at<T>(position);
  const T* right = b.at<T>(position);
  const auto gemm = [&](auto routine, auto one, auto zero) {
    routine(CblasRowMajor, a.order(), b.order(), m, n, k, one, left, a.leading(), right,
            b.leading(), zero, c, n);
  };
  // A product with a vector is bound by memory, and gemm would first copy the matrix.
  const auto gemv_or_gemm = [&](auto gemv, auto general) {
    if (n > 1) {
      gemm(general, T(1), T(0));
      return;
    }
    const bool flip = a.order() == CblasTrans;
    gemv(CblasRowMajor, a.order(), flip ? k : m, flip ? m : k, 1, left, a.leading(), right,
         b.row_step(), 0, c, 1);
  };
  if constexpr (std::same_as<T, float>) {
    gemv_or_gemm(cblas_sgemv, cblas_sgemm);
  } else if constexpr (std::same_as<T, double>) {
    gemv_or_gemm(cblas_dgemv, cblas_dgemm);
  } else if constexpr (detail::Complex<T>) {
    const T one = 1;
    const T zero = 0;
    gemm(std::same_as<T, std::complex<float>> ? cblas_cgemm : cblas_zgemm, &one, &zero);
  } else {
    std::fill_n(c, Index{m} * n, T{});
    for (Index i = 0; i < m; ++i) {
      for (Index p = 0; p < k; ++p) {
        const T factor = left[(i * a.row_step()) + (p * a.column_step())];
        for (Index j = 0; j < n; ++j) {
          T& sum = c[(i * n) + j];
          sum = plus(sum, times(factor, right[(p * b.row_step()) + (j * b.column_step())]));
        }
      }
    }
  }
}

/// Without BLAS, whose bits compiled code could not repeat.
template <class T>
void multiply_small(const Array& a, const Array& b, const Shape& batch, const Array& out) {
  const auto spread = [&](const Array& x) {
    return batch.empty() ? x : broadcast_to(x, spliced(x.shape(), 0, x.rank() - 2, batch));
  };
  const Array left = spread(a);
  const Array right = spread(b);
  const Index rank = batch.rank();
  const auto start = [&](const Array& x, const Dims& position) {
    return x.data<T>() +
           std::inner_product(position.begin(), position.end(), x.strides().begin(), Index{0});
  };
  const auto line = [](const T* first, Index step) {
    return [=](Index p) { return first[p * step]; };
  };
  for (T* c = out.data<T>(); const Index number : std::views::iota(Index{0}, checked_size(batch))) {
    const Dims position = unravel(number, batch);
    const T* rows = start(left, position);
    const T* columns = start(right, position);
    for (Index i = 0; i < out.shape()[rank]; ++i) {
      for (Index j = 0; j < out.shape().back(); ++j) {
        *c++ = inner_product<T>(
            a.shape().back(), line(rows + (i * left.strides()[rank]), left.strides().back()),
            line(columns + (j * right.strides().back()), right.strides()[rank]));
      }
    }
  }
}

}  // namespace

int blas_extent(Index extent) {
  if (extent > std::numeric_limits<int>::max()) {
    fail<ShapeError>("a matrix extent of ", extent, " is too large: the limit is 2^31 - 1");
  }
  return static_cast<int>(extent);
}

Array matmul(const Array& a, const Array& b) {
  const Shape batch =
      broadcast_shapes(part(a.shape(), 0, a.rank() - 2), part(b.shape(), 0, b.rank() - 2));
  const Index m = a.shape()[a.rank() - 2];
  const Index n = b.shape().back();
  Array out(a.dtype(), joined(batch, {m, n}));
  if (out.size() == 0 || a.size() == 0) {
    fill_zero(out);
    return out;
  }
  if (is_real(out.dtype()) && is_small_product(m, a.shape().back(), n)) {
    (out.dtype() == DType::float64 ? multiply_small<double> : multiply_small<float>)(a, b, batch,
                                                                                     out);
    return out;
  }
  // A matrix that serves a whole batch of rows, or of columns, is packed only once.
  if (const Index inner = a.shape().back();
      checked_size(batch) > 1 && (b.rank() == 2 || (a.rank() == 2 && n == 1))) {
    const Array& many = b.rank() == 2 ? a : b;
    return reshape(
        matmul(reshape(many, {many.size() / inner, inner}), b.rank() == 2 ? b : swap_last_axes(a)),
        out.shape());
  }
  const Extents size{blas_extent(m), blas_extent(n), blas_extent(a.shape().back())};
  const Matrices left(a, batch);
  const Matrices right(b, batch);
  const BlasTurn turn;
  visit(out.dtype(), [&]<class T>() {
    for (Index i = 0; i < out.size() / (m * n); ++i) {
      multiply(size, left, right, unravel(i, batch), out.data<T>() + (i * m * n));
    }
  });
  return out;
}

}  // namespace xtape::kernels
