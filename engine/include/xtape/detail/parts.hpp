#pragma once

#include <map>
#include <xtape/detail/results.hpp>

// A *structure* is a vector, array, pair, tuple or map of tensors, nested at will, or a struct
// whose `tensors()` ties such members. The tensors and `Real`s in it are its *leaves*.
namespace xtape::detail {

template <class T>
concept ListsTensors = std::copy_constructible<T> && !TensorLike<T> &&
                       requires(T& x) { sizeof(std::tuple_size<decltype(x.tensors())>); };

/// The types of the direct parts, as a tuple.
template <class T>
struct PartsOf {};
template <class Part>
struct PartsOf<std::vector<Part>> : std::type_identity<std::tuple<Part>> {};
template <class Part, std::size_t N>
struct PartsOf<std::array<Part, N>> : std::type_identity<std::tuple<Part>> {};
template <class Key, class Part, class Order>
struct PartsOf<std::map<Key, Part, Order>> : std::type_identity<std::tuple<Part>> {};
template <class... Parts>
struct PartsOf<std::pair<Parts...>> : std::type_identity<std::tuple<Parts...>> {};
template <class... Parts>
struct PartsOf<std::tuple<Parts...>> : std::type_identity<std::tuple<Parts...>> {};
template <ListsTensors T>
struct PartsOf<T> : std::type_identity<decltype(std::declval<T&>().tensors())> {};

/// Whether `T` is a leaf or a structure. With `IsWhole`, no struct in it may have other members.
template <class T, bool IsWhole = false>
consteval bool has_leaves() {
  if constexpr (TensorLike<const T&>) {
    return true;
  } else if constexpr (requires { typename PartsOf<T>::type; }) {
    return []<class... Parts>(std::type_identity<std::tuple<Parts...>>) {
      return (has_leaves<std::remove_cvref_t<Parts>, IsWhole>() && ...) &&
             (!IsWhole || !ListsTensors<T> || sizeof(T) == (sizeof(Parts) + ... + 0));
    }(std::type_identity<typename PartsOf<T>::type>());
  } else {
    return false;
  }
}

template <class T>
concept Structure = !TensorLike<const T&> && has_leaves<std::remove_cv_t<T>>();

/// A structure that the released forms, which take lists, do not.
template <class T>
concept NestedStructure = Structure<T> && !std::constructible_from<TensorList, const T&>;

/// Whether each may be an argument. If not, this is the one error that the compiler reports.
template <class... X>
consteval bool are_arguments() {
  constexpr bool kAll = (has_leaves<X>() && ...);
  static_assert(kAll,
                "xtape: an argument must be a Tensor, a number, a Real, or a vector, array, pair, "
                "tuple or map of "
                "them. Give a struct a member such as: auto tensors() { return std::tie(w, b); }");
  return kAll;
}

template <class S, class Visit>
void each_part(S& whole, const Visit& visit) {
  using Plain = std::remove_const_t<S>;
  if constexpr (ListsTensors<Plain>) {
    auto parts = const_cast<Plain&>(whole).tensors();
    std::apply(
        [&](auto&... part) {
          (visit(static_cast<std::conditional_t<std::is_const_v<S>,
                                                const std::remove_reference_t<decltype(part)>&,
                                                decltype(part)>>(part)),
           ...);
        },
        parts);
  } else if constexpr (TupleLike<Plain>) {
    std::apply([&](auto&... part) { (visit(part), ...); }, whole);
  } else if constexpr (requires { typename Plain::mapped_type; }) {
    for (auto& [key, part] : whole) {
      visit(part);
    }
  } else {
    for (auto& part : whole) {
      visit(part);
    }
  }
}

/// Visits each `Tensor` and each single `Real`, in place.
template <class S, class Visit>
void each_leaf(S& x, const Visit& visit) {
  if constexpr (TensorLike<const S&> && !RealRange<S>) {
    visit(x);
  } else {
    each_part(x, [&](auto& part) { each_leaf(part, visit); });
  }
}

}  // namespace xtape::detail
