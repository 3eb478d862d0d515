#pragma once

#include <array>
#include <utility>
#include <xtape/kernels/map.hpp>

namespace xtape::kernels {

/// Makes a `Loop` of a function without state, one element at a time.
template <class F, class Out, class... In>
void plain_loop(Index count, void* out, const void* const* inputs, unsigned repeated) {
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    const std::array<const void*, sizeof...(I)> data{inputs[I]...};
    const std::array<Index, sizeof...(I)> mask{(((repeated >> I) & 1U) != 0 ? 0 : -1)...};
    for (Index i = 0; i < count; ++i) {
      static_cast<Out*>(out)[i] =
          static_cast<Out>(F{}(static_cast<const In*>(data[I])[i & mask[I]]...));
    }
  }(std::index_sequence_for<In...>());
}

/// The loop of `function`, from elements of the types `In` to elements of type `Out`.
template <class Out, class... In, class F>
constexpr Loop loop_of(F /*function*/) {
  return plain_loop<F, Out, In...>;
}

/// `a + b`. Integers wrap.
template <class T>
T plus(T a, T b) {
  if constexpr (std::integral<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
  } else {
    return a + b;
  }
}

/// `a * b`. Integers wrap.
template <class T>
T times(T a, T b) {
  if constexpr (std::same_as<T, bool>) {
    return a && b;
  } else if constexpr (std::integral<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
  } else {
    return a * b;
  }
}

}  // namespace xtape::kernels
