#include "adjoints.hpp"

#include <xtape/kernels/reduce.hpp>

namespace xtape::detail {

using kernels::Array;

DType Adjoints::dtype_of_sum(Slot slot) const {
  const DType dtype = storage_.entry(slot).dtype();
  return terms_[slot - below_] == kLongSum ? kernels::promote(dtype, DType::float64) : dtype;
}

[[gnu::noinline]] void Adjoints::make_own(Slot slot) {
  Array sum = take(slot);
  if (sum && sum.dtype() != dtype_of_sum(slot)) {
    sum = kernels::cast(sum, dtype_of_sum(slot));
  }
  put(slot, sum ? kernels::writable(std::move(sum))
                : kernels::zeros(dtype_of_sum(slot), storage_.entry(slot).shape()));
}

[[gnu::noinline, gnu::flatten]] void Adjoints::add(Slot slot, Array gradient) {
  const Entry& entry = storage_.entry(slot);
  // The first gradient is only held; a buffer is needed once there is a second.
  if (gradient.rank() > 0 && entry.has_shape(gradient.shape()) && terms_[slot - below_] == 0 &&
      gradient.dtype() == entry.dtype()) {
    terms_[slot - below_] = 1;
    put(slot, std::move(gradient));
  } else {
    add_fitted(slot, std::move(gradient));
  }
}

[[gnu::noinline]] void Adjoints::add_fitted(Slot slot, Array gradient) {
  const Entry& entry = storage_.entry(slot);
  if (!entry.has_shape(gradient.shape())) {
    gradient = kernels::sum_to(gradient, entry.shape());
  }
  if (entry.is_real_scalar()) {
    add_scalar(slot, *kernels::cast(gradient, DType::float64).data<double>());
    return;
  }
  if (count_term(slot, entry.dtype())) {
    make_own(slot);
  }
  if (gradient.dtype() != dtype_of_sum(slot)) {
    gradient = kernels::cast(gradient, dtype_of_sum(slot));
  }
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
