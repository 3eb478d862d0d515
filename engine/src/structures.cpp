#include <xtape/detail/moves.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/ops.hpp>
#include <xtape/structures.hpp>

namespace xtape::detail {

FlatLayout::FlatLayout(std::span<const Tensor> tensors) {
  for (const Tensor& x : tensors) {
    if (is_complex(x.dtype())) {
      kernels::fail<TypeError>("flatten_structure: leaf ", types_.size(), " is ", x.dtype(),
                               "; keep its real and imaginary parts apart");
    }
    types_.emplace_back(x.shape(), x.dtype());
    size_ += x.size();
    dtype_ = x.dtype() == DType::float32 ? dtype_ : DType::float64;
  }
}

Tensor FlatLayout::joined(std::span<const Tensor> tensors) const {
  std::vector parts{zeros({0}, dtype_)};
  std::ranges::transform(tensors, std::back_inserter(parts),
                         [this](const Tensor& x) { return cast(reshape(x, {x.size()}), dtype_); });
  return concat(parts);
}

std::vector<Tensor> FlatLayout::parted(const Tensor& flat) const {
  if (flat.shape() != Shape{size_}) {
    kernels::fail<ShapeError>("flatten_structure: the vector to restore has shape ", flat.shape(),
                              ", but the structure has ", size_, " elements");
  }
  std::vector<Tensor> parts;
  parts.reserve(types_.size());
  for (Index first = 0; const auto& [shape, dtype] : types_) {
    const Index size = kernels::checked_size(shape);
    parts.push_back(
        cast(reshape(read_along(flat, 0, std::exchange(first, first + size), size), shape), dtype));
  }
  return parts;
}

}  // namespace xtape::detail
