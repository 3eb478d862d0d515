#pragma once

#include <functional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>
#include <xtape/detail/references.hpp>
#include <xtape/operand.hpp>

// Users' functions take and return tensors in many forms. The library sees them all as lists.
namespace xtape::detail {

using ListFunction = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

template <class R>
concept TupleLike = !TensorLike<R> && requires { sizeof(std::tuple_size<R>); };

/// A tensor, or a vector, array, pair or tuple of them, as a list.
template <class R>
std::vector<Tensor> to_list(R result) {
  if constexpr (TupleLike<R>) {
    return std::apply(
        [](auto&... parts) { return std::vector<Tensor>{Tensor(std::move(parts))...}; }, result);
  } else if constexpr (TensorLike<R>) {
    return {Tensor(std::move(result))};
  } else {
    return result;
  }
}

/// A `Real`, or a vector of them, if `R` is that; and otherwise the tensor.
template <class R>
auto from_tensor(Tensor&& x) {
  if constexpr (IsReal<R>) {
    return Real(x);
  } else if constexpr (std::same_as<R, std::vector<Real>>) {
    return reals(x);
  } else {
    return std::move(x);
  }
}

/// The inverse of `to_list`.
template <class R>
auto from_list(std::vector<Tensor> list) {
  if constexpr (TupleLike<R>) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return R{from_tensor<std::tuple_element_t<I, R>>(std::move(list[I]))...};
    }(std::make_index_sequence<std::tuple_size_v<R>>());
  } else if constexpr (TensorLike<R>) {
    return from_tensor<R>(std::move(list[0]));
  } else {
    return list;
  }
}

/// A tensor that becomes whichever of these a parameter takes.
struct AnyForm {
  const Tensor& x;

  operator const Tensor&() const { return x; }
  operator Real() const { return Real(x); }
  operator std::vector<Real>() const { return reals(x); }
};

inline AnyForm any_form(const Tensor& x) { return {x}; }
template <class S>
  requires(!TensorLike<const S&>)
const S& any_form(const S& structure) {
  return structure;  // NOLINT(bugprone-return-const-ref-from-parameter): it lasts as long as the
                     // call.
}

/// Calls `f` with tensors if it takes them, and otherwise converts them to its `Real`s.
template <class F, class... X>
decltype(auto) call_with_tensors(F& f, X&&... x) {
  if constexpr (std::invocable<F&, X...>) {
    return std::invoke(f, std::forward<X>(x)...);
  } else {
    return f(any_form(x)...);
  }
}

/// Calls `f` with a tuple's parts, which it may move from or refer to.
template <class F, class Tuple>
auto call_with_held(F& f, Tuple& arguments) {
  return std::apply([&](auto&... each) { return call_with_tensors(f, std::move(each)...); },
                    arguments);
}

/// Calls `f` with the first `N` tensors themselves, so that a checkpoint in it may refer to them.
template <std::size_t N, class F>
auto call_with_list(F& f, [[maybe_unused]] std::span<const Tensor> list) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return call_with_tensors(f, list[I]...);
  }(std::make_index_sequence<N>());
}

template <std::size_t N, class F>
using ResultOf = decltype(call_with_list<N>(std::declval<std::decay_t<F>&>(), {}));

/// A function of `N` tensors, as one from a list to a list.
template <std::size_t N, class F>
ListFunction to_list_function(F f) {
  return [f = std::move(f)](std::span<const Tensor> list) mutable {
    return to_list(call_with_list<N>(f, list));
  };
}

}  // namespace xtape::detail
