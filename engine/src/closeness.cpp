#include <cstring>
#include <iomanip>
#include <limits>
#include <xtape/closeness.hpp>
#include <xtape/detail/value.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/ops.hpp>

namespace xtape {

std::string describe_difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual.shape() != expected.shape()) {
    return kernels::text("the shape is ", actual.shape(), ", but should be ", expected.shape());
  }
  const kernels::OpName name("describe_difference");
  const Tensor a = reshape(detail::detached(actual), {actual.size()});
  const Tensor e = reshape(detail::detached(expected), {expected.size()});
  Tensor differs = a != e;
  if (!any(differs)) {
    return {};
  }
  Tensor excess = differs;
  if (is_floating(a.dtype()) || is_floating(e.dtype())) {
    const bool is_single = kernels::real_part(a.dtype()) == DType::float32 ||
                           kernels::real_part(e.dtype()) == DType::float32;
    const double relative = tolerance.relative.value_or(is_single ? 1e-4 : 1e-9);
    const Tensor size = cast(where(isfinite(e), abs(e), 0), DType::float64);
    const double largest = max(size).item();
    const double absolute =
        tolerance.absolute.value_or(relative / 1000 * (largest > 0 ? largest : 1));
    excess = abs(a - e) - (absolute + (relative * size));
    differs = differs && !(excess <= 0) && !(isnan(a) && isnan(e));
  }
  const auto count = sum(differs).item<Index>();
  if (count == 0) {
    return {};
  }
  const auto worst = argmax(where(differs, excess, -1)).item<Index>();
  return kernels::text(count, " of ", a.size(), " elements differ; the worst, at ",
                       kernels::unravel(worst, actual.shape()), ", is ",
                       std::setprecision(std::numeric_limits<double>::max_digits10), a(worst),
                       ", but should be ", e(worst));
}

}  // namespace xtape
