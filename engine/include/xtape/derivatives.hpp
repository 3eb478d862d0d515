#pragma once

#include <array>
#include <functional>
#include <tuple>
#include <utility>
#include <xtape/detail/leaves.hpp>
#include <xtape/tape.hpp>

// Derivatives of functions. Each differentiates fresh aliases of its arguments, and so they nest.
namespace xtape {

/// A function from one tensor to one tensor. It may also be made of one that takes a `Real` or a
/// `std::vector<Real>`.
class Function : public std::function<Tensor(const Tensor&)> {
  using Plain = std::function<Tensor(const Tensor&)>;

 public:
  using Plain::Plain;
  Function(Plain f) : Plain(std::move(f)) {}
  template <class F>
    requires(!std::invocable<F&, const Tensor&> && std::invocable<F&, detail::AnyForm>)
  Function(F f)
      : Plain([f = std::move(f)](const Tensor& x) mutable -> Tensor {
          return f(detail::AnyForm{x});
        }) {}
};

namespace detail {

Tensor jacobian_at(const Function& f, const Tensor& x);

/// The gradient of `f`, which must give one element.
Function scalar_gradient(Function f, const char* caller);
void require_real(const Tensor& x, const char* what);

template <class T>
inline constexpr bool kIsPair = false;
template <class First, class Second>
inline constexpr bool kIsPair<std::pair<First, Second>> = true;

/// Calls `f`, and gives its result and what `sweep` makes of its value.
template <class F, class Tuple, class Sweep>
auto result_and_gradient(F& f, Tuple& arguments, const Sweep& sweep) {
  auto result = call_with_held(f, arguments);
  if constexpr (kIsPair<decltype(result)>) {
    const Tensor value = result.first;
    return std::pair(std::pair(value, std::move(result.second)), sweep(value));
  } else {
    const Tensor value = std::move(result);
    return std::pair(value, sweep(value));
  }
}

}  // namespace detail

/// The function that gives the pair of `f(x...)` and its gradient. That has the type of the
/// argument, a tensor or a structure; several tensors get an array, and several of which one is a
/// structure a tuple. If `f` gives a pair, the gradient is that of its first.
template <class F>
auto value_and_grad(F f) {
  return [f = std::move(f)]<class... X>(const X&... x) {
    using Given = detail::Arguments<X...>;
    if constexpr (Given::kAreTensors) {
      Tape tape;
      std::array<Tensor, sizeof...(x)> sources{Tensor(x)...};
      detail::watch_aliases(tape, sources);
      auto arguments = sources;  // They outlive the sweep, for a checkpoint that refers to them.
      return detail::result_and_gradient(f, arguments, [&](const Tensor& value) {
        return std::apply([&](const auto&... source) { return tape.gradient(value, source...); },
                          sources);
      });
    } else if constexpr (detail::are_arguments<X...>()) {
      Tape tape;
      detail::Leaves sources = detail::leaves_of(x...);
      detail::watch_aliases(tape, sources.tensors);
      auto arguments = Given::rebuilt(sources.tensors, sources.form);
      return detail::result_and_gradient(f, arguments, [&](const Tensor& value) {
        auto gradients = Given::rebuilt(tape.gradient({value}, sources.tensors), sources.form);
        if constexpr (sizeof...(X) == 1) {
          return std::get<0>(std::move(gradients));
        } else {
          return gradients;
        }
      });
    } else {
      return std::pair(Tensor(), Tensor());
    }
  };
}

/// The function that gives only the gradient.
template <class F>
auto grad(F f) {
  return [both = value_and_grad(std::move(f))](const auto&... x) { return both(x...).second; };
}

/// The function that gives all derivatives of a real `f(x)`, in the shape of the output followed
/// by that of the input. It sweeps forward or backward, whichever has fewer elements to start from.
inline Function jacobian(Function f) {
  return [f = std::move(f)](const Tensor& x) { return detail::jacobian_at(f, x); };
}

/// The function that gives the second derivatives of a scalar `f(x)`.
Function hessian(Function f);

/// The gradient of `f` at `x` for the cotangent `g`: gᵀJ.
Tensor vjp(const Function& f, const Tensor& x, const Tensor& g);

/// The derivative of `f` at `x` in the direction `v`: Jv.
Tensor jvp(const Function& f, const Tensor& x, const Tensor& v);

/// The Hessian of a scalar `f` at `x` times `v`, without forming the Hessian.
Tensor hvp(const Function& f, const Tensor& x, const Tensor& v);

/// f(A), for a batch of symmetric matrices and an elementwise `f`: V f(w) Vᵀ, from the eigenpairs
/// of (A + Aᵀ)/2. Its first derivative is right where eigenvalues are equal too; there, and where
/// they are so close that it would be inaccurate, a second one throws TapeError.
Tensor matrix_function(Operand a, const Function& f);

}  // namespace xtape
