#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/small_algebra.hpp>

namespace xtape::kernels {

std::optional<Array> try_small(Algebra algebra, const Array& a, const Array& b) {
  const Index order = a.shape().back();
  const Index columns = b ? b.shape().back() : order;
  if (!is_real(a.dtype()) || a.size() == 0 || std::max(order, columns) > kLargestSmallOrder) {
    return std::nullopt;
  }
  const Shape batch = part(a.shape(), 0, a.rank() - 2);
  const Array y = b                             ? copy(cast(b, DType::float64))
                  : algebra == Algebra::det     ? Array(DType::float64, batch)
                  : algebra == Algebra::slogdet ? Array(DType::float64, joined(batch, {2}))
                                                : Array(DType::float64, a.shape());
  const Array matrices = contiguous(cast(a, DType::float64));
  const Index count = a.size() / (order * order);
  std::array<double, kLargestSmallOrder * kLargestSmallOrder> own;
  for (Index i = 0; i < count; ++i) {
    std::copy_n(matrices.data<double>() + (i * order * order), order * order, own.begin());
    double* results = y.data<double>() + (i * (y.size() / count));
    if (SmallAlgebra(own.data(), order, results, columns, a.dtype()).run(algebra) == 0) {
      return std::nullopt;
    }
  }
  return cast(y, a.dtype());
}

}  // namespace xtape::kernels
