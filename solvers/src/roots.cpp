#include <cmath>
#include <xtape/detail/apply.hpp>
#include <xtape/detail/unrecorded.hpp>
#include <xtape/implicit.hpp>
#include <xtape/ops.hpp>

namespace xtape {
namespace {

using kernels::fail;

constexpr Index kMostUnknowns = 4096;
constexpr detail::Op kImplicit{"implicit", detail::SweepPolicy::fallible};

/// The relative change below which one more step of Newton's reaches the precision of `x`.
double nearly_converged(const Tensor& x) { return x.dtype() == DType::float32 ? 1e-4 : 1e-9; }

void check_unknowns(const Tensor& guess, const char* caller) {
  if (!is_real(guess.dtype())) {
    fail<TypeError>(caller, ": guess must be float32 or float64, but is ", guess.dtype());
  }
  if (guess.size() > kMostUnknowns) {
    fail<ShapeError>(caller, ": guess has shape ", guess.shape(), ", but the limit is ",
                     kMostUnknowns, " unknowns");
  }
}

/// An equation in a flat vector of unknowns.
class Equation {
 public:
  Equation(const Function& residual, const Tensor& guess, const char* caller)
      : residual_(residual), shape_(guess.shape()), caller_(caller) {}

  Tensor operator()(const Tensor& x) const {
    const Tensor r = residual_(reshape(x, shape_));
    if (r.size() != x.size()) {
      fail<ShapeError>(caller_, ": the function gives shape ", r.shape(), " for unknowns of shape ",
                       shape_);
    }
    return cast(reshape(r, {x.size()}), x.dtype());
  }

  [[nodiscard]] Tensor newton(Tensor x) const {
    constexpr int kMostSteps = 100;
    constexpr double kShortest = 1e-9;
    // A root at zero has no size of its own to judge a step by.
    const double floor = nearly_converged(x) * norm(x).item();
    for (int iteration = 0; iteration < kMostSteps; ++iteration) {
      const Tensor r = (*this)(x);
      const Tensor step = solve_slopes(detail::jacobian_at(*this, x), r);
      if (norm(step) <= nearly_converged(x) * (norm(x) + floor)) {
        return x - step;
      }
      double length = 1;
      while (!(norm((*this)(x - (length * step))) < norm(r)) && length > kShortest) {
        length /= 2;
      }
      x -= length * step;
    }
    fail<NumericsError>(caller_,
                        ": found no solution near the guess; the residual's norm is still ",
                        norm((*this)(x)));
  }

  [[nodiscard]] Tensor solve_slopes(const Tensor& slopes, const Tensor& r) const {
    const kernels::OpName name(caller_);
    return solve(slopes, r);
  }

 private:
  const Function& residual_;
  Shape shape_;
  const char* caller_;
};

/// `x`, whose derivatives are right up to `order`; a higher one throws.
struct OrderLimit : detail::Linear {
  static constexpr unsigned kReads = detail::kInput0;
  int order;

  static Tensor eval(const Tensor& x) { return x; }
  static void vjp(Tensor g, detail::Sink& sink) { sink.add(0, std::move(g)); }
};

Tensor limited_to(const Tensor& x, int order) {
  return detail::apply(kImplicit, OrderLimit{.order = order}, x);
}

Tensor solve_implicitly(const Function& residual, const Tensor& guess, const char* caller) {
  const Equation equation(residual, guess, caller);
  Tensor x;
  Tensor slopes;
  {
    const NoGrad pause;
    x = equation.newton(reshape(guess, {guess.size()}));
    slopes = detail::jacobian_at(equation, x);
  }
  // A recorded chord step of length zero leaves the value alone, and makes one more order of its
  // derivatives exact. No sweep can ask for more orders than there are open tapes.
  const detail::TapeStorage* storage = detail::thread_state.recording;
  const int order = storage == nullptr ? 1 : storage->open_tapes;
  for (int i = 0; i < order; ++i) {
    const Tensor r = equation(x);
    x -= equation.solve_slopes(slopes, r - stop_gradient(r));
  }
  return limited_to(reshape(x, guess.shape()), order);
}

}  // namespace

Tensor find_root(const Function& residual, const Tensor& guess) {
  check_unknowns(guess, "find_root");
  return solve_implicitly(residual, guess, "find_root");
}

Tensor fixed_point(const Function& map, const Tensor& guess) {
  constexpr int kMostIterations = 10'000;
  check_unknowns(guess, "fixed_point");
  const auto residual = [&map](const Tensor& x) {
    const Tensor next = map(x);
    if (next.shape() != x.shape()) {
      fail<ShapeError>("fixed_point: the map turns shape ", x.shape(), " into ", next.shape());
    }
    return next - x;
  };
  Tensor x = guess;
  {
    const NoGrad pause;
    for (int i = 0; i < kMostIterations; ++i) {
      const Tensor change = residual(x);
      x += change;
      if (!(norm(change) > nearly_converged(x) * norm(x))) {
        break;
      }
    }
    if (!all(isfinite(x))) {
      fail<NumericsError>("fixed_point: the iteration diverges from this guess");
    }
  }
  return solve_implicitly(residual, x, "fixed_point");
}

}  // namespace xtape
