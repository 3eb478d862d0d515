#include "tie_gap.hpp"

#include <xtape/detail/value.hpp>
#include <xtape/kernels/copy.hpp>
#include <xtape/ops.hpp>

namespace xtape::detail {
namespace {

/// Whether one side can tie by being zero, beside a small threshold on the other side.
bool may_meet_threshold(const TieTest& test, std::size_t side) {
  const Tensor& threshold = side == 0 ? test.b : test.a;
  const auto is_small = [](double x) { return x != 0 && std::abs(x) < kLargestThreshold; };
  return test.relation >= Formula::less && test.is_tracked[side] &&
         (handle_of(threshold).id() != 0 || threshold.rank() > 0 || is_small(threshold.item()));
}

}  // namespace

Tensor tied_elements(const TieTest& test) {
  Tensor is_tied = test.a == test.b;
  for (const std::size_t side : {0, 1}) {
    if (may_meet_threshold(test, side)) {
      is_tied = is_tied || ((side == 0 ? test.a : test.b) == 0 &&
                            abs(side == 0 ? test.b : test.a) < kLargestThreshold);
    }
  }
  return is_tied;
}

Tensor gap_to_tie(const TieTest& test, bool is_exact) {
  const std::array meets{may_meet_threshold(test, 0), may_meet_threshold(test, 1)};
  const bool are_scalars = test.a.rank() + test.b.rank() == 0 && !is_complex(test.a.dtype()) &&
                           !is_complex(test.b.dtype());
  if (!are_scalars || (is_exact && (meets[0] || meets[1]))) {
    return relu(1 - sum(cast<double>(tied_elements(test))));
  }
  const Tensor a = cast<double>(test.a);
  const Tensor b = cast<double>(test.b);
  Tensor gap = is_constant_zero(b) ? a : a - b;
  gap = meets[0] ? gap * a : gap;
  return abs(meets[1] ? gap * b : gap);
}

void LeastGap::narrow(Tensor gap) {
  least_ = apply_scalar_op({.row = kernels::rules::kRow<kernels::rules::kStdMin>},
                           least_.value_or(1.0), std::move(gap));
}

}  // namespace xtape::detail
