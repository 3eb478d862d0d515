#pragma once

#include <algorithm>
#include <utility>
#include <vector>
#include <xtape/kernels/shapes.hpp>
#include <xtape/tensor.hpp>
#include <xtensor/containers/xarray.hpp>

// With this header, xtensor expressions convert to tensors, and `Tensor::array` converts back.
namespace xtape::detail {

template <class T>
struct Xtensor {
  using Stored = kernels::Stored<T>;
  static constexpr auto kRowMajor = xt::layout_type::row_major;

  /// Whether `E` is an `xt::xarray` or `xt::xtensor` whose elements lie as an array's do.
  template <class E>
  static constexpr bool kAdoptable = requires {
    typename E::allocator_type;
    requires std::same_as<E, typename E::temporary_type>;
    requires std::same_as<T, Stored> && E::static_layout == kRowMajor;
  };

  template <class E>
  static kernels::Array to_array(E&& expression) {
    using Plain = std::remove_cvref_t<E>;
    if constexpr (requires {
                    typename Plain::allocator_type;
                    expression.storage().size();
                    requires std::same_as<Plain, typename Plain::temporary_type>;
                  }) {
      if (const Shape shape = expression.shape();
          std::cmp_less(expression.storage().size(), kernels::checked_size(shape))) {
        fail_moved_from(shape);
      }
    }
    if constexpr (!kAdoptable<Plain>) {
      return Xtensor<Stored>::to_array(xt::xarray<Stored, kRowMajor>(std::forward<E>(expression)));
    } else if constexpr (std::same_as<E, Plain>) {
      auto* moved = new Plain(std::forward<E>(expression));
      kernels::Container owner(moved, [](void* held) { delete static_cast<Plain*>(held); });
      return {dtype_of<T>, moved->shape(), moved->data(), std::move(owner)};
    } else {
      kernels::Array array(dtype_of<T>, expression.shape());
      std::copy_n(expression.data(), array.size(), array.data<T>());
      return array;
    }
  }

  static xt::xarray<T> from_array(const kernels::Array& flat) {
    const std::vector<std::size_t> shape(flat.shape().begin(), flat.shape().end());
    auto result = xt::xarray<T, kRowMajor>::from_shape(shape);
    std::ranges::transform(flat.elements<Stored>(), result.data(),
                           [](Stored element) { return static_cast<T>(element); });
    return result;
  }
};

template <>
struct Xtensor<Real> {
  template <class E>
  static Tensor to_array(const E& expression) {
    const std::vector<Real> elements(expression.template begin<xt::layout_type::row_major>(),
                                     expression.template end<xt::layout_type::row_major>());
    return pack_reals(elements, expression.shape());
  }
};

}  // namespace xtape::detail
