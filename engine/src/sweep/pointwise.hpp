#pragma once

#include <array>
#include <xtape/detail/value.hpp>

#include "adjoints.hpp"

// The gradients of elementwise records on real arrays, by their fused loops.
namespace xtape::detail {

/// Zero, as a float or as a double.
inline constexpr double kZeroElement = 0;

inline const PointwiseClosure& pointwise_closure(const Record& record) {
  return static_cast<const PointwiseClosure&>(*record.closure);
}

/// Calls `visit` with each saved value that a term's loop reads.
template <class Visit>
[[gnu::always_inline]] inline void each_read(const PointwiseClosure& closure,
                                             const PointwiseClosure::Term& term,
                                             const Visit& visit) {
  for (std::size_t k = 0; k < closure.saved.size(); ++k) {
    if (((term.reads >> k) & 1U) != 0) {
      visit(source_of(closure.saved[k]));
    }
  }
}

/// The wanted inputs of a record. One that takes the cotangent as it is comes last, so that it
/// may take the buffer too.
class WantedTerms {
 public:
  WantedTerms(const Record& record, const Plan& plan) {
    for (std::size_t i = 0; i < record.inputs.size(); ++i) {
      if (plan.wants(record.inputs[i])) {
        inputs_[count_++] = i;
      }
    }
    if (count_ == 2 && pointwise_closure(record).terms[0].passes) {
      inputs_ = {1, 0};
    }
  }

  [[nodiscard]] const std::size_t* begin() const { return inputs_.data(); }
  [[nodiscard]] const std::size_t* end() const { return inputs_.data() + count_; }

 private:
  std::array<std::size_t, 2> inputs_{};
  std::size_t count_ = 0;
};

/// Adds the gradients of one record's inputs, one pass each.
void differentiate_pointwise(const Record& record, kernels::Array cotangent, const Plan& plan,
                             Adjoints& adjoints);

/// Sweeps the run of large, same-shaped records from `top` down, block by block, so that the
/// adjoints within the run stay in cache. Returns how many records that was, which may be none.
Slot differentiate_run(Slot top, const Session& session, const Plan& plan, Adjoints& adjoints);

}  // namespace xtape::detail
