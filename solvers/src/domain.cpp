#include "domain.hpp"

#include <limits>
#include <xtape/detail/value.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/ops.hpp>

namespace xtape::detail {

using kernels::fail;

Domain::Domain(const char* solver, const Tensor& start, const Tensor& lower, const Tensor& upper)
    : dtype_(start.dtype()) {
  const auto flat = [&](const Tensor& given, const char* name) {
    if (is_complex(given.dtype())) {
      fail<TypeError>(solver, ": ", name, " must be real, but is ", given.dtype());
    }
    if (!kernels::broadcasts_to(given.shape(), start.shape())) {
      fail<ShapeError>(solver, ": ", name, " has shape ", given.shape(),
                       ", which does not broadcast to the start's, ", start.shape());
    }
    return reshape(broadcast_to(cast<double>(detached(given)), start.shape()), {start.size()});
  };
  const Tensor x = flat(start, "the start");
  lower_ = flat(lower, "lower");
  upper_ = flat(upper, "upper");
  if (const Tensor outside = x < lower_ || x > upper_ || isnan(lower_) || isnan(upper_);
      any(outside)) {
    const auto i = argmax(outside).item<Index>();
    fail<ShapeError>(solver, ": element ", kernels::unravel(i, start.shape()), " of the start is ",
                     x(i), ", which is outside its bounds [", lower_(i), ", ", upper_(i), ']');
  }
  // A bound that the dtype does not hold moves inwards to one that it does.
  const auto inwards = [&](const Tensor& bound, double side) {
    const Tensor held = cast<double>(cast(bound, dtype_));
    const Tensor next = cast<double>(
        cast(held - (side * maximum(0.6 * epsilon_of(dtype_) * abs(held), 0x1p-149)), dtype_));
    return where(isfinite(held) && side * held > side * bound, next, held);
  };
  lower_ = inwards(lower_, -1);
  upper_ = inwards(upper_, 1);
  start_ = x;
  reach_ = abs(x);
}

Tensor Domain::bounded(const Tensor& x) const { return clip(x, lower_, upper_); }

Tensor Domain::nearest(const Tensor& x) const { return cast<double>(cast(bounded(x), dtype_)); }

Tensor Domain::is_free(const Tensor& x, const Tensor& direction) const {
  return logical_not((x <= lower_ && direction <= 0) || (x >= upper_ && direction >= 0));
}

std::optional<Tensor> Domain::just_inside(const Tensor& x) const {
  const Tensor step = 1e3 * epsilon_of(dtype_) * where(reach_ > 0, reach_, 1.0);
  Tensor inside = nearest(x + where(x <= lower_, step, where(x >= upper_, -step, 0.0)));
  return any(inside != x) && all(isfinite(x)) ? std::optional(std::move(inside)) : std::nullopt;
}

Tensor Domain::may_be_stuck(const Tensor& x, const Tensor& gradient) const {
  constexpr Index kMostForPairs = 200;
  const double rounding = 1e3 * epsilon_of(dtype_);
  Tensor is_stuck = abs(x - start_) + (reach_ - abs(start_)) <= rounding * abs(start_);
  if (x.size() <= kMostForPairs) {
    const Tensor are_twins = expand_dims(start_, 1) == start_ &&
                             abs(expand_dims(reach_, 1) - reach_) <= std::sqrt(rounding) * reach_ &&
                             abs(expand_dims(x, 1) - x) <= std::sqrt(rounding) * abs(x);
    is_stuck = is_stuck || sum(are_twins, 1) > 1;
  }
  return is_stuck && lower_ < upper_ && (gradient == 0 || is_free(x, -gradient));
}

std::vector<Tensor> Domain::points_around(const Tensor& x, const Tensor& is_chosen) const {
  const Tensor size =
      minimum(where(x != 0, abs(x), where(reach_ > 0, reach_, 1.0)), upper_ - lower_);
  const Tensor step = where(is_chosen, 1e-2 * size * random_uniform(x.shape(), 1, 0.5, 1), 0.0);
  std::vector<Tensor> points{nearest(x + step), nearest(x - step)};
  if (sum(is_chosen) > 1) {
    const Tensor alternating = step * pow(-1.0, cumsum(is_chosen, 0));
    points.insert(points.end(), {nearest(x + alternating), nearest(x - alternating)});
  }
  std::erase_if(points, [&](const Tensor& point) { return all(point == x).item<bool>(); });
  return points;
}

void Domain::visit(const Tensor& x) { reach_ = maximum(reach_, abs(x)); }

std::optional<Tensor> Domain::snapped_to_zero(const Tensor& x) const {
  Tensor snapped = bounded(where(abs(x) <= 16 * epsilon_of(dtype_) * reach_, 0.0, x));
  return any(snapped != x) ? std::optional(std::move(snapped)) : std::nullopt;
}

}  // namespace xtape::detail
