#include <algorithm>
#include <optional>
#include <xtape/derivatives.hpp>
#include <xtape/detail/unrecorded.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/ops.hpp>

namespace xtape {
namespace {

using kernels::fail;

/// A persistent tape whose sweeps are recorded only if a tape of the caller's is open around it.
class Linearisation {
 public:
  /// Records `f` at an alias of `x`.
  Linearisation(const Function& f, Tensor x) : source_(std::move(x)) {
    detail::watch_aliases(tape_, {&source_, 1});
    value_ = f(source_);
  }

  /// Records the pullback of `f` at `x` as a function of the cotangent, in which it is linear.
  /// Its own pullback then multiplies by the Jacobian.
  struct Transposed {};
  Linearisation(const Function& f, Tensor x, Transposed /*tag*/) {
    Tape inner;
    detail::watch_aliases(inner, {&x, 1});
    const Tensor y = f(x);
    source_ = zeros_like(y);
    tape_.watch(source_);
    value_ = inner.gradient({y}, {x}, {source_})[0];
  }

  [[nodiscard]] const Tensor& value() const { return value_; }

  Tensor pull_back(const Tensor& cotangent) {
    std::optional<NoGrad> pause;
    if (!enclosed_) {
      pause.emplace();
    }
    return tape_.gradient({value_}, {source_}, {cotangent})[0];
  }

  /// The pullbacks of all unit cotangents, flattened and packed along `axis`.
  Tensor pull_back_units(Axis axis) {
    // Refuses a matrix that is too large before any sweep is spent on it.
    kernels::require_memory(
        static_cast<std::size_t>(kernels::checked_size({value_.size(), source_.size()})) *
        sizeof(double));
    std::vector<Tensor> lines;
    for (Index i = 0; i < value_.size(); ++i) {
      const Tensor unit = one_hot(i, value_.size());
      lines.push_back(reshape(pull_back(reshape(unit, value_.shape())), {source_.size()}));
    }
    return pack(lines, axis);
  }

 private:
  bool enclosed_ = detail::thread_state.recording != nullptr;
  Tape tape_{persistent};
  Tensor source_;
  Tensor value_;
};

void require_real(const Tensor& x, const char* what) {
  if (!is_real(x.dtype())) {
    fail<TypeError>("jacobian: ", what, " must be float32 or float64, but is ", x.dtype());
  }
}

Function scalar_gradient(Function f, const char* caller) {
  return grad([f = std::move(f), caller](const Tensor& x) {
    Tensor y = f(x);
    if (y.size() != 1) {
      fail<ShapeError>(caller, ": the function must give one element, but gives shape ", y.shape());
    }
    return y;
  });
}

}  // namespace

void detail::watch_aliases(Tape& tape, std::span<Tensor> arguments) {
  const kernels::OpName name("grad");
  if (std::ranges::none_of(arguments, is_floating, &Tensor::dtype)) {
    fail<TypeError>("no argument is floating; write 3.0 for 3, or cast it");
  }
  for (Tensor& x : arguments) {
    if (is_floating(x.dtype())) {
      x = identity(x);
      tape.watch(x);
    }
  }
}

Tensor detail::jacobian_at(const Function& f, const Tensor& x) {
  // Columns need a second run of `f`, and cost about twice as much as rows.
  const Index most_rows = (2 * x.size()) + 2;
  require_real(x, "x");
  Shape shape;
  {
    Linearisation rows(f, x);
    const Tensor& y = rows.value();
    require_real(y, "the result");
    shape = kernels::joined(y.shape(), x.shape());
    if (x.size() == 0 || y.size() == 0) {
      return zeros(shape, x.dtype());
    }
    if (y.size() <= most_rows) {
      return reshape(rows.pull_back_units(0), shape);
    }
  }
  try {
    return reshape(cast(Linearisation(f, x, {}).pull_back_units(1), x.dtype()), shape);
  } catch (const UnrecordedError&) {
    return reshape(Linearisation(f, x).pull_back_units(0), shape);
  }
}

Function hessian(Function f) { return jacobian(scalar_gradient(std::move(f), "hessian")); }

Tensor vjp(const Function& f, const Tensor& x, const Tensor& g) {
  Tape tape;
  Tensor source = x;
  detail::watch_aliases(tape, {&source, 1});
  return tape.gradient({f(source)}, {source}, {g})[0];
}

Tensor jvp(const Function& f, const Tensor& x, const Tensor& v) {
  if (v.shape() != x.shape()) {
    fail<ShapeError>("jvp: v has shape ", v.shape(), ", but x has ", x.shape());
  }
  try {
    return Linearisation(f, x, {}).pull_back(v);
  } catch (const detail::UnrecordedError&) {
    const Tensor terms = detail::jacobian_at(f, x) * v;
    return sum(terms,
               kernels::part(kernels::iota(terms.rank()), terms.rank() - v.rank(), terms.rank()));
  }
}

Tensor hvp(const Function& f, const Tensor& x, const Tensor& v) {
  if (v.shape() != x.shape()) {
    fail<ShapeError>("hvp: v has shape ", v.shape(), ", but x has ", x.shape());
  }
  return vjp(scalar_gradient(f, "hvp"), x, v);
}

}  // namespace xtape
