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

/// The step that runs an op, and pulls a given cotangent back through it.
template <class F, class... T>
auto op_step(const F& op, const T&... x) {
  std::vector<Tensor> cotangents = xtape::detail::to_list(op(x...));
  for (Tensor& cotangent : cotangents) {
    cotangent = data(cotangent.shape(), 9);
  }
  return [=, sources = std::array{x...}] {
    xtape::Tape tape;
    tape.watch(sources);
    const auto results = std::apply(op, sources);
    return tape.gradient(results, sources, cotangents);
  };
}

void add_op_families();

}  // namespace bench
