#include <cmath>
#include <xtape/checkpoint.hpp>
#include <xtape/detail/closed_function.hpp>
#include <xtape/detail/moves.hpp>
#include <xtape/kernels/copy.hpp>
#include <xtape/ops.hpp>
#include <xtape/tape.hpp>

#include "../domain.hpp"
#include "stepper.hpp"

namespace xtape::detail {
namespace {

using kernels::fail;

/// What a whole run shares. Its states are flat.
struct OdeProblem {
  OdeSystem system;
  std::vector<double> times;
  OdeOptions options;
};

/// Tells the checker and the solvers that a result is only as good as a tolerance.
struct Approximate : Inexact {
  static constexpr bool kRoundsAsWhole = true;
  static constexpr auto kBatching = Batching::broadcasts;
  static constexpr auto kLowersTo = Lowering::Kind::passes;

  static Tensor eval(const Tensor& x) { return x; }
  static void vjp(Tensor g, Sink& sink) { sink.add(0, std::move(g)); }
  static Tangent dependence(const Call& /*call*/, Tangents x, Sets& /*sets*/) { return x[0]; }
};

/// Where a run stands, apart from its state.
struct Position {
  double t;
  double h;
  std::size_t next_output = 1;
  Index steps = 0;
  Tensor tangent = zeros({0, 0});  ///< Of the state, in the probe's direction.
  std::vector<double> largest_tangents;
};

/// Adaptive steps, from a position until the run ends or the stretch has become long enough.
class Stretch {
 public:
  Stretch(const OdeProblem& problem, Position& at, const Tensor& y)
      : problem_(problem), options_(problem.options), at_(at) {
    if (thread_state.recording != nullptr) {
      probe_.emplace(y, at.tangent);
    }
    stepper_ = options_.method == Ode::stiff ? make_stiff_stepper(problem.system, at.t, y, options_)
                                             : make_explicit_stepper(problem.system, at.t, y);
    copy_numbers(y, start_);
    at_.largest_tangents.resize(start_.size());
  }

  /// Returns the last state and the outputs.
  std::vector<Tensor> run(const std::function<bool()>& is_long_enough) {
    while (at_.next_output < problem_.times.size() && !is_long_enough()) {
      step();
    }
    const Tensor end = stepper_->state();
    if (probe_) {
      at_.tangent = probe_->tangent_of(end);
    }
    return {end, stepper_->outputs()};
  }

 private:
  void step() {
    for (double most_growth = 8;; most_growth = 1) {
      if (at_.steps++ >= options_.max_steps) {
        fail<NumericsError>("solve_ode: ", options_.max_steps,
                            " steps have only reached t = ", at_.t, "; raise max_steps",
                            options_.method == Ode::stiff ? "" : ", or take Ode::stiff");
      }
      const std::optional<double> stop = stop_within_step();
      const double next = stop.value_or(at_.t + at_.h);
      const double h = next - at_.t;
      if (!stop &&
          std::abs(h) <= (8 * std::numeric_limits<double>::epsilon() * std::abs(at_.t)) + 1e-300) {
        fail<NumericsError>("solve_ode: the steps have shrunk to nothing at t = ", at_.t,
                            "; the solution blows up, or f is not finite there");
      }
      const double error = attempt(h);
      const double wanted = std::exchange(
          at_.h,
          h * (std::isnan(error) ? 0.25
                                 : std::clamp(0.9 * std::pow(error, -1.0 / stepper_->error_order()),
                                              0.2, most_growth)));
      if (error <= 1) {
        at_.h = stop && std::abs(wanted) > std::abs(at_.h) ? wanted : at_.h;
        for (; at_.next_output < problem_.times.size() &&
               (problem_.times[at_.next_output] - next) * std::copysign(1.0, wanted) <= 0;
             ++at_.next_output) {
          stepper_->keep_output(h == 0 ? 0 : (problem_.times[at_.next_output] - at_.t) / h);
        }
        accept(next);
        return;
      }
    }
  }

  /// The time at which the next step must stop short. That is the end; or an output that is alone
  /// in the step, since the end of a step is more accurate than its interpolant.
  [[nodiscard]] std::optional<double> stop_within_step() const {
    const auto is_within = [this](double t) { return std::abs(t - at_.t) <= std::abs(at_.h); };
    const auto waiting = std::span(problem_.times).subspan(at_.next_output);
    if (is_within(waiting.front()) && waiting.front() != at_.t &&
        (waiting.size() == 1 || !is_within(waiting[1]))) {
      return waiting.front();
    }
    return is_within(waiting.back()) ? std::optional(waiting.back()) : std::nullopt;
  }

  /// The error of a step as a share of what is allowed, or NaN if the step has failed.
  double attempt(double h) {
    try {
      if (!stepper_->attempt(at_.t, h)) {
        return std::nan("");
      }
    } catch (const NumericsError&) {
      return std::nan("");
    }
    stepper_->estimate(nullptr, values_);
    const double error = share_of(values_, start_);
    if (!probe_ || !(error <= 1)) {
      return error;
    }
    // A derivative that is singular or infinite must not stop the run.
    constexpr double kSlackForTangents = 4;
    stepper_->estimate(&*probe_, tangents_);
    const double of_tangents = share_of(tangents_, at_.largest_tangents) / kSlackForTangents;
    return std::abs(h) > 1e-11 * std::abs(at_.t) && std::isfinite(of_tangents)
               ? std::max(error, of_tangents)
               : error;
  }

  [[nodiscard]] double share_of(const Stepper::Estimate& found,
                                const std::vector<double>& sizes) const {
    double sum = 0;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const double allowed =
          options_.atol + (options_.rtol * std::max(std::abs(sizes[i]), std::abs(found.end[i])));
      const double share = found.error[i] == 0 ? 0 : found.error[i] / allowed;
      sum += std::isfinite(found.end[i]) ? share * share : std::nan("");
    }
    return std::sqrt(sum / static_cast<double>(sizes.size()));
  }

  void accept(double t) {
    stepper_->accept();
    at_.t = t;
    std::swap(start_, values_.end);
    if (probe_) {
      probe_->forget_old_arrays();
      std::ranges::transform(at_.largest_tangents, tangents_.end, at_.largest_tangents.begin(),
                             [](double a, double b) { return std::fmax(a, std::abs(b)); });
    }
  }

  const OdeProblem& problem_;
  const OdeOptions& options_;
  Position& at_;
  std::optional<TangentProbe> probe_;
  std::unique_ptr<Stepper> stepper_;
  std::vector<double> start_;
  Stepper::Estimate values_;
  Stepper::Estimate tangents_;
};

/// A hundredth of the time in which the state would change by its own size.
double first_step(const OdeProblem& problem, const Tensor& y) {
  const NoGrad pause;
  const double span = problem.times.back() - problem.times.front();
  const Tensor slope = problem.system.of_tensors(problem.times.front(), y);
  if (!all(isfinite(slope) && isfinite(y))) {
    fail<NumericsError>("solve_ode: y0, or f there, is not finite at t = ", problem.times.front());
  }
  const double share = (0.01 * norm(y) / norm(slope)).item() / std::abs(span);
  return span * std::max(share > 0 ? std::min(share, 1e-3) : 1e-6,
                         1e3 * std::numeric_limits<double>::epsilon() *
                             std::abs(problem.times.front() / span));
}

/// The same equation without the caller's variables, if one trace can stand for it. A checkpoint
/// runs it again in the sweep, when they may be gone.
OdeSystem self_contained(const OdeSystem& system, double t, const Tensor& y) {
  const auto of_both = [&](const Tensor& both) {
    return system.of_tensors(both(0), cast(read_along(both, 0, 1, y.size()), y.dtype()));
  };
  ClosedFunction closed(of_both, concat({Tensor{t}, detached(y)}));
  if (!closed.holds_everywhere()) {
    return system;
  }
  const std::vector<Tensor> captures = closed.take_captures();
  OdeSystem found;
  found.of_tensors = [closed, captures](const Tensor& time, const Tensor& state) {
    return closed(concat({reshape(time, {1}), state}), captures);
  };
  return found;
}

/// The outputs after the first. The tape keeps the first few megabytes of steps; from there on it
/// keeps the states between ever longer stretches, so that memory grows as the root of the length.
std::vector<Tensor> run_all(OdeProblem problem, Tensor y) {
  constexpr std::size_t kBytesToRecord = std::size_t{8} << 20U;
  const TapeStorage* storage = thread_state.recording;
  const std::size_t limit = storage != nullptr && storage->depth == 1 && !thread_state.is_tracing()
                                ? storage->bytes() + kBytesToRecord
                                : 0;
  Position at{.t = problem.times.front(), .h = first_step(problem, y), .largest_tangents = {}};
  std::vector<Tensor> outputs;
  const auto keep = [&](const std::vector<Tensor>& found) {
    y = found[0];
    outputs.push_back(found[1]);
  };
  keep(Stretch(problem, at, y).run([&] { return limit != 0 && storage->bytes() > limit; }));
  if (at.next_output == problem.times.size()) {
    return outputs;
  }
  problem.system = self_contained(problem.system, at.t, y);
  const auto shared = std::make_shared<const OdeProblem>(std::move(problem));
  const auto reached = std::make_shared<Position>();
  for (const Index shortest = at.steps; at.next_output < shared->times.size(); at = *reached) {
    const auto stretch = [shared, reached, at,
                          last = at.steps +
                                 std::max(shortest, std::ssize(outputs))](const Tensor& start) {
      *reached = at;
      return Stretch(*shared, *reached, start).run([&] { return reached->steps >= last; });
    };
    keep(checkpoint(stretch, y));
  }
  return outputs;
}

OdeProblem checked_problem(const OdeSystem& system, const Tensor& y0, const Tensor& times,
                           OdeOptions options) {
  if (is_complex(y0.dtype()) || is_complex(times.dtype())) {
    fail<TypeError>("solve_ode: y0 is ", y0.dtype(), " and times is ", times.dtype(),
                    ", but both must be real");
  }
  const auto is_monotonic = [&] {
    const Tensor gaps = diff(cast<double>(detached(times)));
    return all(gaps >= 0).item<bool>() || all(gaps <= 0).item<bool>();
  };
  if (times.rank() != 1 || times.size() == 0 || !all(isfinite(times)) || !is_monotonic()) {
    fail<ShapeError>("solve_ode: times, of shape ", times.shape(),
                     ", must be a finite vector that starts with the start and never turns back");
  }
  if (!(options.rtol >= 0) || !(options.atol >= 0) || options.rtol + options.atol == 0) {
    fail<ShapeError>("solve_ode: rtol is ", options.rtol, " and atol is ", options.atol,
                     ", but neither may be negative, nor both zero");
  }
  options.rtol = std::max(options.rtol, 50 * epsilon_of(y0.dtype()));
  OdeProblem problem{.system = {}, .times = {}, .options = options};
  copy_numbers(times, problem.times);
  problem.system.of_reals = system.of_reals;
  problem.system.of_tensors = [f = system.of_tensors,
                               shape = system.of_reals ? Shape{y0.size()} : y0.shape()](
                                  const Tensor& t, const Tensor& y) {
    const bool is_flat = shape == y.shape();
    const Tensor slope = f(t, is_flat ? y : reshape(y, shape));
    if (slope.shape() != shape) {
      fail<ShapeError>("solve_ode: f gives shape ", slope.shape(), " for a state of shape ", shape);
    }
    if (is_complex(slope.dtype())) {
      fail<TypeError>("solve_ode: f gives ", slope.dtype(), " for a real state");
    }
    return cast(is_flat ? slope : reshape(slope, y.shape()), y.dtype());
  };
  return problem;
}

}  // namespace

void copy_numbers(const Tensor& x, std::vector<double>& numbers) {
  const kernels::Array elements = kernels::contiguous(kernels::cast(value_of(x), DType::float64));
  numbers.assign(elements.elements<double>().begin(), elements.elements<double>().end());
}

Tensor as_matrix(const std::vector<Tensor>& rows, const Tensor& model) {
  return rows.empty() ? zeros({0, model.size()}, model.dtype()) : pack(rows);
}

Tensor integrate(const OdeSystem& system, const Tensor& y0, const Tensor& times,
                 const OdeOptions& options) {
  const OdeProblem problem = checked_problem(system, y0, times, options);
  const DType dtype = y0.dtype() == DType::float32 ? DType::float32 : DType::float64;
  const Tensor given = cast(reshape(y0, {y0.size()}), system.of_reals ? DType::float64 : dtype);
  // The steps have fixed times. A step of length zero between each and its tracked self has the
  // derivatives.
  const bool are_times_tracked = slot_of(thread_state.recording, times) != 0;
  const auto tracked = [&](Index i) { return cast<double>(times(i)); };
  const Tensor start = are_times_tracked ? explicit_step(problem.system, tracked(0), given,
                                                         problem.times[0] - tracked(0))
                                         : given;
  const bool moves = y0.size() > 0 && problem.times.front() != problem.times.back();
  Tensor later = moves ? concat(run_all(problem, start))
                       : Tensor(broadcast_to(start, {times.size() - 1, y0.size()}));
  const double error = (problem.options.rtol + options.atol) /
                       std::sqrt(static_cast<double>(std::max<Index>(later.size(), 1)));
  later = apply({"solve_ode"}, Approximate{{.relative_error = error}}, later);
  if (are_times_tracked) {
    std::vector<Tensor> rows = unpack(later);
    for (Index i = 1; Tensor& row : rows) {
      row = explicit_step(problem.system, problem.times[i], row, tracked(i) - problem.times[i]);
      ++i;
    }
    later = as_matrix(rows, given);
  }
  return cast(
      reshape(concat({expand_dims(given, 0), later}), kernels::joined({times.size()}, y0.shape())),
      dtype);
}

}  // namespace xtape::detail
