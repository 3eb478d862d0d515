#include <numbers>
#include <xtape/across_ties.hpp>
#include <xtape/derivatives.hpp>
#include <xtape/detail/limited_order.hpp>
#include <xtape/detail/mode.hpp>
#include <xtape/detail/tape_storage.hpp>
#include <xtape/detail/ties.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/ops.hpp>

// Beside a tie the function takes no shortcut, so its derivatives there are right, and their mean
// over both sides errs by O(h²). No one h serves: too long, and that error shows; too short, and a
// formula such as (eˣ - 1 - x)/x² drowns in rounding. So h is s|x| for the first s at which the
// derivatives agree with those at 2s, and Richardson's rule then removes the leading error.
namespace xtape::detail {
namespace {

using Tensors = std::vector<Tensor>;

/// Numbers in [½, 1] that no two elements share.
Tensor irregular(const Shape& shape, std::size_t salt) {
  const Tensor turns =
      (arange(kernels::checked_size(shape)) + 1 + (0.37 * static_cast<double>(salt))) *
      std::numbers::phi;
  return reshape(1 - ((turns - floor(turns)) / 2), shape);
}

/// What one s gives.
struct Trial {
  double size = 0;
  std::vector<double> sides;  ///< The signs of those that serve.
  int agreeing = 0;           ///< Up to which order the derivatives agree,
  int vanishing = 0;          ///< or else shrink with s, as those of x³ at 0 do.
};

class Straddle {
 public:
  Straddle(const ListFunction& f, std::span<const Tensor> x, const StepLimit& limit)
      : f_(f), x_(x), limit_(limit) {
    for (const Tensor& each : x) {
      is_single_ = is_single_ || each.dtype() == DType::float32;
      const Tensor size =
          is_real(each.dtype()) ? cast<double>(abs(stop_gradient(each))) : Tensor(0.0);
      scales_.push_back(where(size > 0 && isfinite(size), size, 1.0) *
                        irregular(each.shape(), scales_.size()));
    }
  }

  /// The first s that serves the most orders.
  [[nodiscard]] Trial best(int orders) const {
    const Scope pause(Scope::Kind::pause);
    const TieWatch unheard;
    std::vector<Trial> trials;
    for (const double size :
         is_single_ ? std::vector{3e-2, 3e-3, 3e-4} : std::vector{1e-2, 1e-3, 1e-4, 1e-5, 1e-6}) {
      if (trials.emplace_back(tried(size, orders)).agreeing == orders) {
        return trials.back();
      }
    }
    // Where they only shrink, a middling s has the least error.
    std::ranges::rotate(trials, trials.begin() + (std::ssize(trials) / 2));
    return std::ranges::max(
        trials, {}, [](const Trial& each) { return std::pair(each.vanishing, each.agreeing); });
  }

  /// The extrapolated mean.
  [[nodiscard]] Tensors estimate(const Trial& trial) const {
    Tensors total;
    const bool has_both = trial.sides.size() == 2;
    for (const double side : trial.sides) {
      for (const auto& [multiple, weight] :
           {std::pair(1.0, has_both ? 2.0 / 3 : 2.0), std::pair(2.0, has_both ? -1.0 / 6 : -1.0)}) {
        const Tensors y = f_(moved(side * trial.size, multiple));
        total.resize(y.size(), 0.0F);
        for (std::size_t k = 0; k < y.size(); ++k) {
          total[k] = is_floating(y[k].dtype()) ? total[k] + (weight * y[k]) : total[k];
        }
      }
    }
    return total;
  }

 private:
  [[nodiscard]] Tensors moved(double size, double multiple) const {
    Tensors point(x_.begin(), x_.end());
    for (std::size_t i = 0; i < point.size(); ++i) {
      if (const Tensor longest = 2 * size * scales_[i]; is_real(point[i].dtype())) {
        point[i] +=
            cast((limit_ ? limit_(stop_gradient(point[i]), longest) : longest) * (multiple / 2),
                 point[i].dtype());
      }
    }
    return point;
  }

  /// A weighted sum of the results, or of their derivatives of an order along the scales; and its
  /// gradient, in units of the scales.
  [[nodiscard]] std::pair<Tensor, Tensor> slopes(int order, Tensors point) const {
    Tape tape;
    watch_aliases(tape, point);
    Tensor total = 0.0;
    if (order > 1) {
      total = sum(slopes(order - 1, point).second);
    }
    for (std::size_t k = 0; const Tensor& y : order > 1 ? Tensors() : f_(point)) {
      total += is_floating(y.dtype()) ? sum((real(y) + (0.7 * imag(y))) * irregular(y.shape(), ++k))
                                      : Tensor(0.0);
    }
    Tensors parts{zeros({1})};
    for (std::size_t i = 0; const Tensor& gradient : tape.gradient({total}, point)) {
      parts.push_back(reshape(real(gradient) * scales_[i++], {-1}));
    }
    return {total, concat(parts)};
  }

  /// The derivatives at s and 2s on one side, and the size of what they are derivatives of. Nothing
  /// if the function fails there.
  [[nodiscard]] std::optional<std::array<Tensor, 3>> on_side(int order, double size) const {
    try {
      const auto [value, near] = slopes(order, moved(size, 1));
      const auto [other, far] = slopes(order, moved(size, 2));
      return isfinite(value + other + sum(near + far))
                 ? std::optional(std::array{near, far, abs(value)})
                 : std::nullopt;
    } catch (const std::exception&) {
      return std::nullopt;
    }
  }

  [[nodiscard]] Trial tried(double size, int orders) const {
    Trial trial{.size = size, .sides = {}};
    for (int order = 1; order <= orders && trial.vanishing == order - 1; ++order) {
      Tensor near = 0.0;
      Tensor far = 0.0;
      Tensor noise = 0.0;
      for (const double side : order == 1 ? std::vector{1.0, -1.0} : std::vector(trial.sides)) {
        const std::optional<std::array<Tensor, 3>> found = on_side(order, side * size);
        if (!found && order > 1) {
          return trial;
        }
        if (found) {
          trial.sides.insert(trial.sides.end(), order == 1 ? 1 : 0, side);
          near += (*found)[0];
          far += (*found)[1];
          // Where the sides cancel, what is left is their rounding.
          noise += ((is_single_ ? 1e-3 : 1e-7) * max(abs((*found)[0]))) +
                   ((is_single_ ? 1e-6 : 1e-13) * (*found)[2]);
        }
      }
      if (trial.sides.empty()) {
        return trial;
      }
      const bool agrees = static_cast<bool>(max(abs(near - far)) <=
                                            ((is_single_ ? 1e-2 : 1e-4) * max(abs(near))) + noise);
      const bool shrinks = static_cast<bool>(max(abs(near)) <= 0.55 * max(abs(far)));
      trial.agreeing += agrees && trial.agreeing == order - 1 ? 1 : 0;
      trial.vanishing += agrees || shrinks ? 1 : 0;
    }
    return trial;
  }

  const ListFunction& f_;
  std::span<const Tensor> x_;
  const StepLimit& limit_;
  Tensors scales_;
  bool is_single_ = false;
};

}  // namespace

std::vector<Tensor> run_across_ties(const ListFunction& f, std::span<const Tensor> x,
                                    const StepLimit& limit) {
  if (thread_state.recording == nullptr || std::ranges::none_of(x, is_real, &Tensor::dtype)) {
    return f(x);
  }
  Tensors y;
  {
    const TieWatch watch;
    y = f(x);
    if (watch.ties.empty()) {
      return y;
    }
  }
  tell_tracers_of_adaptation("across_ties has met a tie", false);
  const int orders = mode().orders;
  const Straddle straddle(f, x, limit);
  const Trial trial = straddle.best(orders);
  if (trial.vanishing == 0) {
    kernels::fail<NumericsError>(
        "across_ties: the derivative beside the tie does not settle; it may be infinite, or the "
        "function noisy");
  }
  const Tensors estimate = straddle.estimate(trial);
  for (std::size_t k = 0; k < y.size(); ++k) {
    if (estimate.size() != y.size() ||
        (is_floating(y[k].dtype()) && estimate[k].shape() != y[k].shape())) {
      kernels::fail<ShapeError>("across_ties: result ", k, " has shape ", y[k].shape(),
                                " at the tie, and another beside it");
    }
    if (is_floating(y[k].dtype())) {
      y[k] = stop_gradient(y[k]) - cast(stop_gradient(estimate[k]) - estimate[k], y[k].dtype());
      y[k] =
          trial.vanishing == orders
              ? y[k]
              : y[k] -
                    refuse_beyond(
                        trial.vanishing, estimate[k],
                        "across_ties: a derivative of this order does not settle beside the tie");
    }
  }
  return y;
}

}  // namespace xtape::detail
