#pragma once

#include <memory>
#include <xtape/detail/leaves.hpp>

namespace xtape {
namespace detail {

Leaves run_external(LeafFunction f, std::span<const Tensor> arguments);

}  // namespace detail

/// `f` as one op that xtape does not look into, so that it may read its arguments and call any
/// code. A replay calls it on the calling thread, and `vmap` for each example; it may be repeated
/// or left out. A program keeps it alive, so it must capture by value, or else be given as
/// `std::ref(f)`. A sweep through it throws TapeError, unless a `custom_gradient` gives it a rule.
template <class F>
  requires(!detail::TensorLike<F>)
auto external(F f) {
  detail::require_no_references<F>();
  return [shared = std::make_shared<F>(std::move(f))]<class... X>(const X&... x) {
    if constexpr (detail::are_arguments<X...>()) {
      const detail::Leaves given = detail::leaves_of(x...);
      const auto on_leaves = [shared, form = given.form](std::span<const Tensor> list) {
        return detail::leaves_of(detail::Arguments<X...>::call(*shared, list, form));
      };
      return detail::restored<typename detail::Arguments<X...>::template Result<F>>(
          detail::run_external(on_leaves, given.tensors));
    }
  };
}

}  // namespace xtape
