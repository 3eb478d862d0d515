#pragma once

#include <xtape/derivatives.hpp>
#include <xtape/detail/tracer.hpp>

namespace xtape::detail {

/// For each element of `f(x)`, about how far it moves if `x` and the result of each op change by a
/// relative 1, to first order. Times the precision, that is its rounding error. It is the largest
/// of some random trials.
Tensor sensitivity_to_rounding(const Function& f, const Tensor& x, int trials = 3);

/// While it lives, each factorisation meets its inputs changed in their last bits, and differently
/// at each call. That shows how much an ill-conditioned one magnifies its own rounding.
class Jitter final : public Tracer {
 public:
  [[nodiscard]] bool has_met_any() const { return draws_ > 0; }

 private:
  Record* run(const Op& op, const Primitive& primitive, std::span<Operand> inputs,
              Results& results) override;

  Index draws_ = 0;
};

}  // namespace xtape::detail
