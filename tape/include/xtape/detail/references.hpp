#pragma once

#include <type_traits>
#include <utility>

// A function that xtape keeps must not capture by reference. A compiled one would miss a change of
// the variable, and one that a sweep calls may find the variable gone.
namespace xtape::detail {

/// On GCC and Clang, a lambda that captures only references and plain numbers, as every `[&]` does,
/// is trivially copyable and not of standard layout. A reference beside a tensor cannot be seen.
template <class F>
consteval bool holds_references() {
  if constexpr (requires { F::kHoldsReferences; }) {
    return F::kHoldsReferences;
  } else {
    return std::is_trivially_copyable_v<F> && !std::is_standard_layout_v<F> &&
           !std::is_copy_assignable_v<F>;
  }
}

/// A function that one of xtape's own made from the user's, with the answer for the user's.
template <class Base, bool HoldsReferences>
struct Wrapper : Base {
  static constexpr bool kHoldsReferences = HoldsReferences;
};

template <class Wrapped, class Base>
Wrapper<Base, holds_references<Wrapped>()> wrapping(Base function) {
  return {std::move(function)};
}

/// For functions that are called after the statement that made them.
template <class... F>
consteval void require_no_references() {
  static_assert(!(holds_references<F>() || ...),
                "xtape: this function is called later, but captures by reference. Capture by value "
                "with [=], or pass std::ref(f) and keep f and what it refers to alive");
}

}  // namespace xtape::detail
