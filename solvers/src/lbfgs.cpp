#include <algorithm>
#include <cmath>
#include <deque>
#include <ranges>
#include <xtape/ops.hpp>

#include "monitor.hpp"

namespace xtape {
namespace {

double inner(const Tensor& a, const Tensor& b) { return dot(a, b).item(); }

/// The inverse Hessian that the last few steps imply.
class Curvature {
 public:
  [[nodiscard]] bool is_empty() const { return pairs_.empty(); }
  void clear() { pairs_.clear(); }

  void learn(Tensor step, Tensor change) {
    constexpr std::size_t kMemory = 12;
    if (const double product = inner(step, change); product > 0) {
      pairs_.push_back({std::move(step), std::move(change), product});
    }
    if (pairs_.size() > kMemory) {
      pairs_.pop_front();
    }
  }

  /// Nocedal's two-loop recursion.
  [[nodiscard]] Tensor times(Tensor vector) const {
    std::vector<double> weights;
    for (const Pair& pair : std::views::reverse(pairs_)) {
      weights.push_back(inner(pair.step, vector) / pair.product);
      vector -= weights.back() * pair.change;
    }
    vector *= pairs_.back().product / inner(pairs_.back().change, pairs_.back().change);
    for (const Pair& pair : pairs_) {
      vector += (weights.back() - (inner(pair.change, vector) / pair.product)) * pair.step;
      weights.pop_back();
    }
    return vector;
  }

 private:
  struct Pair {
    Tensor step;
    Tensor change;  ///< Of the gradient.
    double product;
  };

  std::deque<Pair> pairs_;
};

/// A point on the line of a search.
struct Point {
  Tensor x;
  Tensor gradient;
  double value = 0;
  double length = 0;
  double slope = 0;

  [[nodiscard]] bool is_finite() const { return std::isfinite(value) && std::isfinite(slope); }
};

/// The minimum of the cubic through two points, kept away from both.
double between(const Point& low, const Point& high) {
  const double width = high.length - low.length;
  const double bend = low.slope + high.slope - (3 * (high.value - low.value) / width);
  const double root = std::copysign(std::sqrt((bend * bend) - (low.slope * high.slope)), width);
  const double fraction = 1 - ((high.slope + root - bend) / (high.slope - low.slope + (2 * root)));
  return low.length + (width * (std::isfinite(fraction) ? std::clamp(fraction, 0.1, 0.9) : 0.25));
}

class Lbfgs {
 public:
  Lbfgs(const Function& f, const Tensor& start, const SolverOptions& options)
      : f_(f), tolerance_(options.tolerance), monitor_("minimize", start, options) {
    at_.x = monitor_.flat(start);
    std::tie(at_.value, at_.gradient) = monitor_.value_and_gradient(f_, at_.x);
    first_value_ = at_.value;
  }

  Solution solve() {
    std::optional<Stop> stop;
    if (!std::isfinite(at_.value) || !all(isfinite(at_.gradient))) {
      stop = Stop::non_finite;
    }
    while (!stop) {
      stop = iterate();
    }
    Solution solution;
    monitor_.finish(solution, at_.x, at_.value, *stop);
    return solution;
  }

 private:
  std::optional<Stop> iterate() {
    if (!any(at_.gradient)) {
      return Stop::converged;
    }
    const bool is_blind = curvature_.is_empty();
    const Tensor direction =
        is_blind ? -at_.gradient / norm(at_.gradient) : -curvature_.times(at_.gradient);
    at_.length = 0;
    at_.slope = inner(at_.gradient, direction);
    // One short step may only mean that the curvature of some direction is not yet known.
    const bool is_short =
        !is_blind &&
        all(abs(direction) <= tolerance_ * (abs(at_.x) + (tolerance_ * moved_))).item<bool>();
    short_steps_ = is_short ? short_steps_ + 1 : 0;
    if (short_steps_ == 3) {
      return Stop::converged;
    }
    if (monitor_.is_exhausted()) {
      return Stop::iteration_limit;
    }
    std::optional<Point> next = search(direction);
    if (!next) {
      const double noise =
          1e4 * monitor_.epsilon() *
          std::max(std::abs(at_.value), monitor_.epsilon() * std::abs(first_value_));
      if (!is_blind && (is_short || std::abs(at_.slope) <= noise)) {
        return Stop::converged;
      }
      curvature_.clear();
      return is_blind ? std::optional(Stop::no_progress) : std::nullopt;
    }
    moved_ = std::max(moved_, norm(next->x - at_.x).item());
    curvature_.learn(next->x - at_.x, next->gradient - at_.gradient);
    at_ = *std::move(next);
    return monitor_.advance(at_.x, at_.value);
  }

  /// A point that meets the strong Wolfe conditions, or else the lowest that was found.
  std::optional<Point> search(const Tensor& direction) {
    constexpr int kMostTrials = 40;
    // Near the minimum, rounding hides the fall in value while the slope is still clear.
    const double rounding = 4 * monitor_.epsilon() * std::abs(at_.value);
    Point low = at_;
    std::optional<Point> high;
    for (int trial = 0; trial < kMostTrials; ++trial) {
      Point point;
      point.length = high ? between(low, *high) : std::max(1.0, 4 * low.length);
      point.x = at_.x + (point.length * direction);
      std::tie(point.value, point.gradient) = monitor_.value_and_gradient(f_, point.x);
      point.slope = inner(point.gradient, direction);
      const double ceiling =
          std::min(low.value, at_.value + (1e-4 * point.length * at_.slope)) + rounding;
      if (!point.is_finite() || point.value > ceiling) {
        high = point;
        continue;
      }
      if (std::abs(point.slope) <= -0.9 * at_.slope) {
        return point;
      }
      if (point.slope * (high ? high->length - low.length : 1) >= 0) {
        high = low;
      }
      low = point;
    }
    return low.value < at_.value ? std::optional(low) : std::nullopt;
  }

  const Function& f_;
  double tolerance_;
  detail::Monitor monitor_;
  Point at_;
  Curvature curvature_;
  double first_value_;
  double moved_ = 0;  ///< The longest step, which gives a scale to a minimum at zero.
  int short_steps_ = 0;
};

}  // namespace

Solution minimize(const Function& f, const Tensor& start, const SolverOptions& options) {
  return Lbfgs(f, start, options).solve();
}

}  // namespace xtape
