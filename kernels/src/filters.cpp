#include <cblas.h>

#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/matmul.hpp>
#include <xtape/kernels/plain_loop.hpp>
#include <xtape/kernels/signals.hpp>

#include "blas_turn.hpp"

namespace xtape::kernels {
namespace {

/// Adds a stretch of the convolution of two lines to `y`, by BLAS calls along the longer two of the
/// three. `b` is the shorter, and is given backwards.
void add_convolution(std::span<const double> a, std::span<const double> b_reversed, Index offset,
                     std::span<double> y) {
  const Index taps = std::ssize(b_reversed);
  // y[i] gains b_reversed[k] a[i + k + shift].
  const Index shift = offset - taps + 1;
  const bool is_by_taps = taps <= std::ssize(y);
  const Index length = std::max(taps, std::ssize(y));
  for (Index outer = 0; outer < std::min(taps, std::ssize(y)); ++outer) {
    const Index first = std::max<Index>(0, -(outer + shift));
    const auto count = static_cast<int>(std::min(length, std::ssize(a) - outer - shift) - first);
    if (count > 0 && is_by_taps) {
      cblas_daxpy(count, b_reversed[outer], &a[first + outer + shift], 1, &y[first], 1);
    } else if (count > 0) {
      y[outer] += cblas_ddot(count, &b_reversed[first], 1, &a[first + outer + shift], 1);
    }
  }
}

}  // namespace

Array convolve(const Array& a, const Array& b, const Dims& offset, const Shape& shape) {
  if (b.shape()[1] > a.shape()[1]) {
    return convolve(b, a, offset, shape);
  }
  blas_extent(std::max(a.shape()[1], shape[1]));
  Array y = zeros(DType::float64, shape);
  const Array first = contiguous(cast(a, DType::float64));
  const Array second = contiguous(cast(reverse(b, AxisSet({1}, b.shape())), DType::float64));
  const auto row = [](const Array& x, Index i) {
    return x.elements<double>().subspan(i * x.shape()[1], x.shape()[1]);
  };
  const BlasTurn turn;
  for (Index i = 0; i < shape[0]; ++i) {
    const Index total = i + offset[0];
    for (Index k = std::max<Index>(0, total - a.shape()[0] + 1);
         k < std::min(b.shape()[0], total + 1); ++k) {
      add_convolution(row(first, total - k), row(second, k), offset[1], row(y, i));
    }
  }
  return y;
}

Array recur(const Array& factors, const Array& terms) {
  const Array a = contiguous(factors);
  Array y = copy(terms);
  const Index length = y.shape().back();
  visit(y.dtype(), [&]<class T>() {
    for (Index start = 0; start < y.size(); start += length) {
      T* const line = y.data<T>() + start;
      for (Index i = 1; i < length; ++i) {
        line[i] = plus(times(a.data<T>()[start + i], line[i - 1]), line[i]);
      }
    }
  });
  return y;
}

}  // namespace xtape::kernels
