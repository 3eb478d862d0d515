#pragma once

#include <xtape/detail/record.hpp>
#include <xtape/kernels/loops.hpp>

#include "rule_table.hpp"

namespace xtape::detail {

/// The closure of one row of the elementwise table.
class RuleClosure final : public PointwiseClosure {
 public:
  RuleClosure(std::size_t row, Tensor&& a, Tensor&& b, Tensor&& y)
      : PointwiseClosure(std::move(a), std::move(b), std::move(y)),
        row_(static_cast<std::uint8_t>(row)) {}

  void backward(std::span<Tensor> cotangents, Sink& sink) const override {
    for (std::size_t i = 0; const RuleSlope& slope : kRuleTable[row_].slopes) {
      if (slope.gradient != nullptr && sink.wants(i)) {
        sink.add(i, slope.gradient(saved, cotangents[0]));
      }
      ++i;
    }
  }

 private:
  std::uint8_t row_;
};

}  // namespace xtape::detail
