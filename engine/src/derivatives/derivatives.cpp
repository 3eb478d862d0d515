#include <algorithm>
#include <xtape/derivatives.hpp>
#include <xtape/detail/linearisation.hpp>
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

Function hessian(Function f) { return jacobian(detail::scalar_gradient(std::move(f), "hessian")); }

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
  if (is_complex(v.dtype()) && !is_complex(x.dtype())) {
    fail<TypeError>("jvp: v is ", v.dtype(), ", but x is ", x.dtype());
  }
  Linearisation linear;
  const Tensor& y = linear.targets.emplace_back(f(linear.add_source(x)));
  if (!is_floating(y.dtype())) {
    fail<TypeError>("jvp: the result is ", y.dtype(), ", which has no derivative");
  }
  Tensor tangent = linear.push_forward(1, [&](Index) { return std::vector<Tangent>{v}; })[0];
  linear.explain_nan(tangent);
  return tangent;
}

Tensor hvp(const Function& f, const Tensor& x, const Tensor& v) {
  if (v.shape() != x.shape()) {
    fail<ShapeError>("hvp: v has shape ", v.shape(), ", but x has ", x.shape());
  }
  return vjp(detail::scalar_gradient(f, "hvp"), x, v);
}

}  // namespace xtape
