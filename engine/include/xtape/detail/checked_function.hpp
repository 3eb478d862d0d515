#pragma once

#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>
#include <xtape/detail/results.hpp>
#include <xtape/sparse_tensor.hpp>

// The checker sees a sparse argument or result as the vector of its values.
namespace xtape::detail {

template <class T>
concept Checkable = TensorLike<const T&> || std::same_as<T, SparseTensor>;

template <Checkable T>
Tensor values_of(const T& x) {
  if constexpr (std::same_as<T, SparseTensor>) {
    return x.values();
  } else {
    return x;
  }
}

template <Checkable T>
auto with_values_of([[maybe_unused]] const T& model, const Tensor& values) {
  if constexpr (std::same_as<T, SparseTensor>) {
    return model.with_values(values);
  } else {
    return values;
  }
}

/// `f` as a function from the values of arguments like `x...` to the values of its results.
template <class F, class... X>
ListFunction over_values(const F& f, const X&... x) {
  using Arguments = std::tuple<decltype(with_values_of(x, Tensor()))...>;
  // The last arguments outlive the sweep, for a checkpoint that refers to them.
  return [&, arguments = std::optional<Arguments>()](std::span<const Tensor> values) mutable {
    auto next = values.begin();
    arguments = Arguments{with_values_of(x, *next++)...};
    auto result = std::apply(
        [&](auto&... each) { return call_with_tensors(f, std::move(each)...); }, *arguments);
    using Result = decltype(result);
    if constexpr (Checkable<Result>) {
      return std::vector<Tensor>{values_of(result)};
    } else if constexpr (TupleLike<Result>) {
      return std::apply(
          [](const auto&... parts) { return std::vector<Tensor>{values_of(parts)...}; }, result);
    } else {
      return to_list(std::move(result));
    }
  };
}

}  // namespace xtape::detail
