#pragma once

#include <xtape/core.hpp>

#include "harness.hpp"

namespace bench {

using xtape::Tensor;

inline Vector numbers(const xtape::TensorList& gradients) {
  Vector all;
  for (const Tensor& gradient : gradients) {
    const Tensor flat = reshape(gradient, {-1});
    for (Index i = 0; i < flat.size(); ++i) {
      all.push_back(flat(i).item());
    }
  }
  return all;
}

inline Tensor data(const xtape::Shape& shape, double phase) {
  return reshape(Tensor(wave(xtape::kernels::checked_size(shape), phase)), shape);
}

/// The step that records `f` on the tensors afresh, and returns their gradients.
template <class F, class... T>
auto gradient_step(const F& f, const T&... x) {
  return [=] {
    xtape::Tape tape;
    tape.watch(x...);
    return tape.gradient(f(x...), x...);
  };
}

/// The same for a weighted sum of an op's result, which makes both passes touch every element.
template <class F, class... T>
auto op_step(const F& op, const T&... x) {
  return gradient_step([op, weights = data(op(x...).shape(), 9)](
                           const T&... in) { return sum(op(in...) * weights); },
                       x...);
}

void add_op_families();

}  // namespace bench
