#pragma once

#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>
#include <xtape/detail/leaves.hpp>
#include <xtape/sparse_tensor.hpp>

// The checker sees a sparse argument or result as the vector of its values.
namespace xtape::detail {

template <class T>
using Checked = std::conditional_t<std::same_as<T, SparseTensor>, Tensor, T>;

template <class T>
const T& values_of(const T& x) {
  return x;  // NOLINT(bugprone-return-const-ref-from-parameter): it lasts as long as the call.
}
inline Tensor values_of(const SparseTensor& x) { return x.values(); }

template <class T, class Values>
auto with_values_of([[maybe_unused]] const T& model, Values values) {
  if constexpr (std::same_as<T, SparseTensor>) {
    return model.with_values(std::move(values));
  } else {
    return values;
  }
}

/// `f` as a function from the leaves of arguments like `x...` to those of its results.
template <class F, class... X>
ListFunction over_values(const F& f, const Form& form, const X&... x) {
  const auto rebuilt = [&](std::span<const Tensor> values) {
    return std::apply(
        [&](auto... each) { return std::tuple(with_values_of(x, std::move(each))...); },
        Arguments<Checked<X>...>::rebuilt(values, form));
  };
  // The last arguments outlive the sweep, for a checkpoint that refers to them.
  return [&f, rebuilt, arguments = std::optional<decltype(rebuilt({}))>()](
             std::span<const Tensor> values) mutable {
    auto result = call_with_held(f, arguments.emplace(rebuilt(values)));
    if constexpr (TupleLike<decltype(result)>) {
      return std::apply(
          [](const auto&... parts) { return leaves_of(values_of(parts)...).take_list(); }, result);
    } else {
      return leaves_of(values_of(result)).take_list();
    }
  };
}

}  // namespace xtape::detail
