#include "walk.hpp"

#include <algorithm>
#include <cstring>

namespace xtape::kernels {
namespace {

constexpr Index kShortRun = 8;

/// The stride in bytes along the axis that is `depth` from the last.
Index stride_of(Source source, Index depth) {
  if (source.node == nullptr) {
    return 0;
  }
  const Node& node = *source.node;
  const Index axis = node.shape.rank() - 1 - depth;
  return axis < 0 || node.shape[axis] == 1 ? 0 : node.strides[axis] * item_size(node.dtype);
}

template <Index Size>
void copy_elements(Index count, std::byte* to, Index to_stride, const std::byte* from,
                   Index from_stride) {
  if (to_stride == Size && from_stride == 0) {
    std::array<std::byte, Size> element;
    std::memcpy(element.data(), from, Size);
    for (Index i = 0; i < count; ++i) {
      std::memcpy(to + (i * Size), element.data(), Size);
    }
    return;
  }
#pragma GCC unroll 4
  for (Index i = 0; i < count; ++i) {
    std::memcpy(to + (i * to_stride), from + (i * from_stride), Size);
  }
}

}  // namespace

Walk::Walk(const Shape& shape, Source first, std::span<const Source> others)
    : arrays_(others.size() + 1) {
  const auto source = [&](std::size_t k) { return k == 0 ? first : others[k - 1]; };
  for (std::size_t k = 0; k < arrays_; ++k) {
    origin_[k] = static_cast<std::byte*>(const_cast<void*>(source(k).data));
  }
  for (Index depth = 0; depth < shape.rank(); ++depth) {
    Axis next{shape[shape.rank() - 1 - depth], {}};
    if (next.extent == 1) {
      continue;
    }
    bool merges = rank_ > 0;
    for (std::size_t k = 0; k < arrays_; ++k) {
      next.stride[k] = stride_of(source(k), depth);
      merges = merges && next.stride[k] == axes_[rank_ - 1].stride[k] * axes_[rank_ - 1].extent;
    }
    if (merges) {
      axes_[rank_ - 1].extent *= next.extent;
    } else {
      axes_[rank_++] = next;
    }
  }
  if (rank_ == 0) {
    axes_[rank_++] = {1, {}};
  }
}

void Walk::avoid_short_runs() {
  if (axes_[0].extent < kShortRun) {
    std::swap(axes_[0],
              *std::ranges::max_element(std::span(axes_.data(), rank_), {}, &Axis::extent));
  }
}

Index Walk::count(std::size_t outer) const {
  Index steps = 1;
  for (std::size_t i = outer; i < rank_; ++i) {
    steps *= axes_[i].extent;
  }
  return steps;
}

void copy_run(Index count, Index size, std::byte* to, Index to_stride, const std::byte* from,
              Index from_stride) {
  if (to_stride == size && from_stride == size) {
    std::memcpy(to, from, static_cast<std::size_t>(count * size));
    return;
  }
  visit_item_size(
      size, [&]<Index Size>() { copy_elements<Size>(count, to, to_stride, from, from_stride); });
}

}  // namespace xtape::kernels
