#pragma once

#include <xtape/detail/record.hpp>
#include <xtape/kernels/loops.hpp>

#include "rule_table.hpp"

namespace xtape::detail {

/// The closure of one row of the elementwise table.
class RuleClosure final : public PointwiseClosure {
 public:
  RuleClosure(const RuleRow& row, std::uint8_t arity, Tensor&& a, Tensor&& b, Tensor&& y)
      : PointwiseClosure(std::move(a), std::move(b), std::move(y)), arity_(arity), row_(&row) {}

  /// Offers the gradients as loops too.
  template <std::size_t N>
  [[gnu::always_inline]] void set_terms(const kernels::RuleLoops& loops,
                                        const std::array<bool, N>& broadcast) {
    for (std::size_t i = 0; i < N; ++i) {
      terms[i] = {.add_slope = loops.add_slope[i],
                  .reads = row_->slopes[i].reads,
                  .passes = row_->slopes[i].is_one,
                  .broadcast = broadcast[i]};
    }
  }

  void backward(std::span<Tensor> cotangents, Sink& sink) const override {
    for (std::size_t i = 0; i < arity_; ++i) {
      if (sink.wants(i)) {
        sink.add(i, row_->slopes[i].gradient(saved, cotangents[0]));
      }
    }
  }

 private:
  std::uint8_t arity_;
  const RuleRow* row_;
};

}  // namespace xtape::detail
