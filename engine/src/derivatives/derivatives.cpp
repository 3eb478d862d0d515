#include <algorithm>
#include <list>
#include <xtape/derivatives.hpp>
#include <xtape/detail/tie_verification.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/ops.hpp>

namespace xtape {

using detail::Linearisation;
using detail::Tangent;
using kernels::fail;

void detail::require_real(const Tensor& x, const char* what) {
  if (!is_real(x.dtype())) {
    fail<TypeError>(what, " must be float32 or float64, but is ", x.dtype());
  }
}

Function detail::scalar_gradient(Function f, const char* caller) {
  return grad([f = std::move(f), caller](const Tensor& x) {
    Tensor y = f(x);
    if (y.size() != 1) {
      fail<ShapeError>(caller, ": the function must give one element, but gives shape ", y.shape());
    }
    return y;
  });
}

Function detail::jacobian_of(Function f) {
  return [f = std::move(f)](const Tensor& x) { return jacobian_at(f, x); };
}

Tensor vjp(const Function& f, const Tensor& x, const Tensor& g) {
  detail::LibraryTape tape;
  Tensor source = x;
  detail::watch_aliases(tape, {&source, 1});
  std::list<Tensor> arguments;  // They outlive the sweeps, for a checkpoint that refers to one.
  const auto call = [&](std::span<const Tensor> at) {
    return std::vector{f(arguments.emplace_back(at[0]))};
  };
  Tensor y = std::move(call({&source, 1})[0]);
  tape.differentiate(y, {&g, 1}, {&source, 1}, std::cref(call));
  return source;
}

Tensor jvp(const Function& f, const Tensor& x, const Tensor& v) {
  if (v.shape() != x.shape()) {
    fail<ShapeError>("jvp: v has shape ", v.shape(), ", but x has ", x.shape());
  }
  if (is_complex(v.dtype()) && !is_complex(x.dtype())) {
    fail<TypeError>("jvp: v is ", v.dtype(), ", but x is ", x.dtype());
  }
  const auto sweep = [&](Linearisation& linear) {
    const Tensor& y = linear.targets[0];
    if (!is_floating(y.dtype())) {
      fail<TypeError>("jvp: the result is ", y.dtype(), ", which has no derivative");
    }
    Tensor tangent = linear.push_forward(1, [&](Index) { return std::vector<Tangent>{v}; })[0];
    linear.explain_nan(tangent);
    return tangent;
  };
  return detail::verified_derivatives(f, x, std::cref(sweep), {&v, 1});
}

Tensor hvp(const Function& f, const Tensor& x, const Tensor& v) {
  if (v.shape() != x.shape()) {
    fail<ShapeError>("hvp: v has shape ", v.shape(), ", but x has ", x.shape());
  }
  return vjp(detail::scalar_gradient(f, "hvp"), x, v);
}

}  // namespace xtape
