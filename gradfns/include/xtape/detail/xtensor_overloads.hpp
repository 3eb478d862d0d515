#pragma once

#include <cstddef>
#include <utility>
#include <xtape/ops/conversions.hpp>
#include <xtape/ops/creation.hpp>
#include <xtape/ops/diagonals.hpp>
#include <xtape/ops/joins.hpp>
#include <xtape/ops/layout.hpp>
#include <xtape/ops/logic.hpp>
#include <xtape/ops/pads.hpp>
#include <xtape/ops/queries.hpp>
#include <xtape/ops/reductions.hpp>

// After `using namespace xt`, xtensor's unconstrained `sum(E&&)` is a better match for a tensor
// than `sum(const Tensor&)`, and then fails to compile. For each name that the two libraries
// share, these overloads match as exactly, are more specialised, and call xtape's op.
namespace xtape::detail::lookup {

// NOLINTBEGIN(bugprone-macro-parentheses, modernize-avoid-c-arrays)
#define XTAPE_RETURNS(call) \
  ->decltype(call) { return call; }

#define XTAPE_OVERLOAD_FOR(name, Reference) \
  template <class = void>                   \
  auto name(Reference x) XTAPE_RETURNS(xtape::name(x))

#define XTAPE_OVERLOAD_WITH_ARGUMENTS_FOR(name, Reference)                          \
  template <class A>                                                                \
  auto name(Reference x, A&& a)                                                     \
      XTAPE_RETURNS(xtape::name(x, std::forward<A>(a))) template <class A, class B> \
      auto name(Reference x, A&& a, B&& b)                                          \
          XTAPE_RETURNS(xtape::name(x, std::forward<A>(a), std::forward<B>(b)))

#define XTAPE_OVERLOAD_WITH_BRACES_FOR(name, Reference)     \
  template <Integral I, std::size_t N>                      \
  Tensor name(Reference x, const I(&list)[N]) {             \
    return xtape::name(x, Dims(list));                      \
  }                                                         \
  template <Integral I>                                     \
  Tensor name(Reference x, std::initializer_list<I> list) { \
    return xtape::name(x, Dims(list));                      \
  }

#define XTAPE_FOR_EACH_REFERENCE(macro, name) \
  macro(name, Tensor&) macro(name, const Tensor&) macro(name, Tensor&&)

#define XTAPE_OVERLOAD(name) XTAPE_FOR_EACH_REFERENCE(XTAPE_OVERLOAD_FOR, name)
#define XTAPE_OVERLOAD_WITH_ARGUMENTS(name) \
  XTAPE_FOR_EACH_REFERENCE(XTAPE_OVERLOAD_WITH_ARGUMENTS_FOR, name)
#define XTAPE_OVERLOAD_WITH_AXES(name) \
  XTAPE_OVERLOAD(name)                 \
  XTAPE_OVERLOAD_WITH_ARGUMENTS(name)  \
  XTAPE_FOR_EACH_REFERENCE(XTAPE_OVERLOAD_WITH_BRACES_FOR, name)

// The second argument of `pad` is nested braces, from which nothing is deduced.
#define XTAPE_OVERLOAD_PAD_FOR(name, Reference)                     \
  template <Integral I, std::size_t N, class... Fill>               \
  Tensor name(Reference x, const I(&pairs)[N][2], Fill&&... fill) { \
    Paddings paddings;                                              \
    for (const auto& [before, after] : pairs) {                     \
      paddings.push_back({before, after});                          \
    }                                                               \
    return xtape::name(x, paddings, std::forward<Fill>(fill)...);   \
  }

XTAPE_OVERLOAD_WITH_AXES(sum)
XTAPE_OVERLOAD_WITH_AXES(mean)
XTAPE_OVERLOAD_WITH_AXES(prod)
XTAPE_OVERLOAD_WITH_AXES(norm)
XTAPE_OVERLOAD_WITH_AXES(squeeze)
XTAPE_OVERLOAD_WITH_AXES(transpose)
XTAPE_OVERLOAD(all)
XTAPE_OVERLOAD(any)
XTAPE_OVERLOAD(conj)
XTAPE_OVERLOAD(cumsum)
XTAPE_OVERLOAD(diag)
XTAPE_OVERLOAD(imag)
XTAPE_OVERLOAD(real)
XTAPE_OVERLOAD(unique)
XTAPE_OVERLOAD_WITH_ARGUMENTS(cumsum)
XTAPE_OVERLOAD_WITH_ARGUMENTS(expand_dims)
XTAPE_OVERLOAD_WITH_ARGUMENTS(split)
XTAPE_OVERLOAD_WITH_ARGUMENTS(tile)
XTAPE_FOR_EACH_REFERENCE(XTAPE_OVERLOAD_WITH_BRACES_FOR, tile)
XTAPE_FOR_EACH_REFERENCE(XTAPE_OVERLOAD_PAD_FOR, pad)
// NOLINTEND(bugprone-macro-parentheses, modernize-avoid-c-arrays)

#undef XTAPE_OVERLOAD_PAD_FOR
#undef XTAPE_OVERLOAD_WITH_AXES
#undef XTAPE_OVERLOAD_WITH_ARGUMENTS
#undef XTAPE_OVERLOAD
#undef XTAPE_FOR_EACH_REFERENCE
#undef XTAPE_OVERLOAD_WITH_BRACES_FOR
#undef XTAPE_OVERLOAD_WITH_ARGUMENTS_FOR
#undef XTAPE_OVERLOAD_FOR
#undef XTAPE_RETURNS

}  // namespace xtape::detail::lookup
