#pragma once

#include <xtape/detail/leaves.hpp>

namespace xtape {
namespace detail {

/// The shapes and dtypes of some tensors, to which a vector of all their elements can be restored.
class FlatLayout {
 public:
  explicit FlatLayout(std::span<const Tensor> tensors);

  [[nodiscard]] Tensor joined(std::span<const Tensor> tensors) const;
  [[nodiscard]] std::vector<Tensor> parted(const Tensor& flat) const;

 private:
  std::vector<std::pair<Shape, DType>> types_;
  Index size_ = 0;
  DType dtype_ = DType::float32;
};

}  // namespace detail

/// A pair of a vector and a function. The vector has the elements of all leaves, row-major and in
/// their order, in float64 unless all are float32. The function makes such a vector into a
/// structure like `x`. Both keep gradients.
template <class S>
auto flatten_structure(const S& x) {
  if constexpr (detail::are_arguments<S>()) {
    const detail::Leaves leaves = detail::leaves_of(x);
    const detail::FlatLayout layout(leaves.tensors);
    return std::pair(layout.joined(leaves.tensors),
                     [layout, form = leaves.form](const Tensor& flat) {
                       std::vector<Tensor> parts = layout.parted(flat);
                       return detail::restored<S>(parts, form);
                     });
  }
}

}  // namespace xtape
