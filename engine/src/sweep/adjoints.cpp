#include "adjoints.hpp"

#include <xtape/kernels/reduce.hpp>

namespace xtape::detail {

using kernels::Array;

void Adjoints::add(Slot slot, Array gradient) {
  const Entry& entry = session_.entry(slot);
  if (!entry.has_shape(gradient.shape())) {
    gradient = kernels::sum_to(gradient, entry.shape());
  }
  if (gradient.dtype() != entry.dtype()) {
    gradient = kernels::cast(gradient, entry.dtype());
  }
  if (entry.is_real_scalar()) {
    add_scalar(
        slot, entry.dtype() == DType::float64 ? *gradient.data<double>() : *gradient.data<float>());
    return;
  }
  // The first gradient is only held; a buffer is needed once there is a second.
  Array total = take(slot);
  if (!total) {
    total = std::move(gradient);
  } else if (total.is_writable()) {
    kernels::add_into(total, gradient);
  } else {
    const Array out = gradient.is_writable() ? gradient : Array::like(total.node());
    kernels::map_into(kernels::value_loop(kernels::rules::kRow<kernels::rules::kAdd>, out.dtype()),
                      out, {total, gradient});
    total = out;
  }
  put(slot, std::move(total));
}

}  // namespace xtape::detail
