#pragma once

#include <bit>
#include <xtape/detail/value.hpp>

#include "adjoints.hpp"

// The gradients of elementwise records on real arrays, by their fused loops.
namespace xtape::detail {

/// Zero, as a float or as a double.
inline constexpr double kZeroElement = 0;

inline const PointwiseClosure& pointwise_closure(const Record& record) {
  return static_cast<const PointwiseClosure&>(*record.closure);
}

/// Calls `visit` with each saved value that a slope reads.
template <class Visit>
[[gnu::always_inline]] inline void each_read(const PointwiseClosure& closure,
                                             const kernels::SlopeLoop& slope, const Visit& visit) {
  for (unsigned reads = slope.reads; reads != 0; reads &= reads - 1) {
    visit(source_of(closure.saved[std::countr_zero(reads)]));
  }
}

/// Adds the gradients of one record's inputs, one pass each.
void differentiate_pointwise(const Record& record, kernels::Array cotangent, const Plan& plan,
                             Adjoints& adjoints);

/// Sweeps the run of large, same-shaped records from `top` down, block by block, so that the
/// adjoints within the run stay in cache. Returns how many records that was, which may be none.
Slot differentiate_run(Slot top, const Session& session, const Plan& plan, Adjoints& adjoints);

}  // namespace xtape::detail
