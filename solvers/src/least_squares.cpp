#include <cmath>
#include <limits>
#include <xtape/detail/value.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/kernels/lapack.hpp>
#include <xtape/ops.hpp>

#include "monitor.hpp"

// Moré's trust-region form of Levenberg–Marquardt, on the singular values of the scaled Jacobian.
namespace xtape {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

/// The linear model of the residuals, in the basis of the right singular vectors.
class Model {
 public:
  Model(const Tensor& scaled_jacobian, const Tensor& residuals) {
    const kernels::SingularValues svd = kernels::svd(detail::value_of(scaled_jacobian));
    basis_ = svd.v_transposed;
    // A direction that rounding alone has made is left out.
    const Tensor values = svd.values;
    const Tensor determined = values > values(0) * kEpsilon * static_cast<double>(values.size());
    has_full_rank_ = sum(determined).item<Index>() == basis_.shape(1);
    values_ = where(determined, values, 1.0);
    projected_ = where(determined, matmul(residuals, Tensor(svd.u)), 0.0);
  }

  /// The step, of length `radius` at most, that lowers the model most.
  [[nodiscard]] Tensor step_within(double radius) const {
    constexpr int kMostSteps = 50;
    double damping = 0;
    for (int i = 0;; ++i) {
      const Tensor curvatures = square(values_) + damping;
      Tensor step = -values_ * projected_ / curvatures;
      const double length = norm(step).item();
      if (length <= 1.1 * radius || i == kMostSteps) {
        return step;
      }
      damping += ((length / radius) - 1) / sum(square(step / length) / curvatures).item();
    }
  }

  /// How much a step would lower the sum of squares.
  [[nodiscard]] double gain(const Tensor& step) const {
    const Tensor change = values_ * step;
    return -sum(change * ((2 * projected_) + change)).item();
  }

  [[nodiscard]] Tensor in_scaled_unknowns(const Tensor& step) const { return matmul(step, basis_); }

  /// (JᵀJ)⁻¹ of the scaled Jacobian.
  [[nodiscard]] Tensor inverse_curvature() const {
    const Tensor factor = basis_ / expand_dims(values_, 1);
    return matmul(factor, factor, {.transpose_a = true}) + (has_full_rank_ ? 0 : kInfinity);
  }

 private:
  Tensor basis_;
  Tensor values_;
  Tensor projected_;
  bool has_full_rank_;
};

class LevenbergMarquardt {
 public:
  LevenbergMarquardt(const Function& residuals, const Tensor& start, const SolverOptions& options)
      : function_(residuals),
        tolerance_(options.tolerance),
        monitor_("least_squares", start, options),
        x_(monitor_.flat(start)) {
    residuals_ = function_(monitor_.in_users_form(x_));
    if (residuals_.size() == 0) {
      kernels::fail<ShapeError>("least_squares: the residuals have shape ", residuals_.shape(),
                                ", and so no elements");
    }
    cost_ = cost_of(residuals_);
  }

  Fit solve() {
    std::optional<Stop> stop;
    while (!stop) {
      stop = iterate();
    }
    Fit fit;
    fit.covariance = covariance();
    fit.standard_errors = monitor_.in_users_form(sqrt(matrix_diag_part(fit.covariance)));
    fit.residuals = residuals_;
    monitor_.finish(fit, x_, cost_, *stop);
    for (Tensor* result : {&fit.residuals, &fit.covariance, &fit.standard_errors}) {
      monitor_.mark(*result);
    }
    return fit;
  }

 private:
  [[nodiscard]] double cost_of(const Tensor& residuals) const {
    return sum(square(monitor_.flat(residuals))).item();
  }

  /// The Jacobian at `x_` as a matrix, or nothing if it is not finite.
  [[nodiscard]] std::optional<Tensor> slopes() const {
    const Tensor all_slopes =
        monitor_.flat(detail::jacobian_at(function_, monitor_.in_users_form(x_)));
    if (!std::isfinite(cost_) || !all(isfinite(all_slopes))) {
      return std::nullopt;
    }
    return reshape(all_slopes, {residuals_.size(), x_.size()});
  }

  std::optional<Stop> iterate() {
    const std::optional<Tensor> matrix = slopes();
    if (!matrix) {
      return Stop::non_finite;
    }
    const Tensor lengths = norm(*matrix, 0);
    largest_lengths_ = maximum(largest_lengths_, lengths);
    const Tensor scale = where(largest_lengths_ > 0, largest_lengths_, 1.0);
    const Model model(*matrix / scale, monitor_.flat(residuals_));
    const double size = norm(scale * x_).item();
    radius_ = radius_ > 0 ? radius_ : (size > 0 ? size : std::sqrt(cost_));

    const Tensor full_step = model.step_within(kInfinity);
    const double full_gain = model.gain(full_step);
    const double rounding = monitor_.epsilon();
    const bool is_settled = static_cast<bool>(
        all(abs(model.in_scaled_unknowns(full_step)) <= tolerance_ * abs(scale * x_)));
    if (is_settled || full_gain <= rounding * cost_) {
      return Stop::converged;
    }
    if (monitor_.is_exhausted()) {
      return Stop::iteration_limit;
    }
    while (radius_ > rounding * std::max(size, std::sqrt(cost_))) {
      if (try_step(model, scale)) {
        return monitor_.advance(x_, cost_);
      }
    }
    // Each residual is a difference of terms of about this size, and so has their rounding error.
    const double noise = 100 * rounding * (norm(lengths * x_).item() + std::sqrt(cost_));
    return full_gain <= noise * (noise + std::sqrt(cost_)) ? Stop::converged : Stop::no_progress;
  }

  /// Tries the model's best step, and adjusts the radius to how well the model foretold it.
  bool try_step(const Model& model, const Tensor& scale) {
    const Tensor step = model.step_within(radius_);
    const Tensor x = x_ + (model.in_scaled_unknowns(step) / scale);
    const double length = std::min(radius_, norm(step).item());
    Tensor residuals = kInfinity;
    try {
      residuals = function_(monitor_.in_users_form(x));
    } catch (const NumericsError&) {
      radius_ = length / 4;
      return false;
    }
    const double cost = cost_of(residuals);
    const double agreement = (cost_ - cost) / model.gain(step);
    if (!(agreement > 0.25)) {
      radius_ = length / (agreement > 0 ? 2 : 4);
    } else if (agreement > 0.75) {
      radius_ = std::max(radius_, 2 * length);
    }
    if (!(agreement > 1e-4)) {
      return false;
    }
    x_ = x;
    residuals_ = residuals;
    cost_ = cost;
    return true;
  }

  [[nodiscard]] Tensor covariance() const {
    const std::optional<Tensor> matrix = slopes();
    const Index freedom = residuals_.size() - x_.size();
    if (!matrix || freedom <= 0) {
      return broadcast_to(kInfinity, {x_.size(), x_.size()});
    }
    const Tensor lengths = norm(*matrix, 0);
    const Tensor scale = where(lengths > 0, lengths, 1.0);
    const Tensor inverse =
        Model(*matrix / scale, monitor_.flat(residuals_)).inverse_curvature() / outer(scale, scale);
    return where(isinf(inverse), inverse, inverse * cost_ / static_cast<double>(freedom));
  }

  const Function& function_;
  double tolerance_;
  detail::Monitor monitor_;
  Tensor x_;
  Tensor residuals_;
  Tensor largest_lengths_;
  double cost_;
  double radius_ = 0;
};

}  // namespace

Fit least_squares(const Function& residuals, const Tensor& start, const SolverOptions& options) {
  return LevenbergMarquardt(residuals, start, options).solve();
}

}  // namespace xtape
