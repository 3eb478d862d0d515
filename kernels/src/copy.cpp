#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/parallel.hpp>
#include <xtape/kernels/plain_loop.hpp>

#include "walk.hpp"

namespace xtape::kernels {
namespace {

/// The side of a tile, such that the cache lines of both arrays stay in the first-level cache.
constexpr Index kTile = 64;

/// An outer axis along which the source is contiguous while its runs are not, or else 0.
std::size_t transposed_axis(const Walk& walk, Index size) {
  if (std::abs(walk.axis(0).stride[1]) > size && walk.axis(0).extent > kTile) {
    for (std::size_t i = 1; i < walk.rank(); ++i) {
      if (std::abs(walk.axis(i).stride[1]) == size) {
        return i;
      }
    }
  }
  return 0;
}

/// Copies the planes of the two innermost axes, tile by tile.
void copy_tiles(const Walk& walk, Index size) {
  const Walk::Axis& run = walk.axis(0);
  const Walk::Axis& row = walk.axis(1);
  const auto copy_plane = [&](const Walk::Pointers& plane) {
    const Index bands = (row.extent + kTile - 1) / kTile;
    parallel_for(bands, kTile * run.extent, [&](Index first, Index last) {
      for (Index top = first * kTile; top < last * kTile; top += kTile) {
        for (Index left = 0; left < run.extent; left += kTile) {
          for (Index i = top; i < std::min(top + kTile, row.extent); ++i) {
            const auto at = [&](std::size_t k) {
              return plane[k] + (i * row.stride[k]) + (left * run.stride[k]);
            };
            copy_run(std::min(kTile, run.extent - left), size, at(0), run.stride[0], at(1),
                     run.stride[1]);
          }
        }
      }
    });
  };
  walk.each(0, walk.count(2), copy_plane, 2);
}

void copy_from(const Array& target, Source source) {
  if (target.size() == 0) {
    return;
  }
  const Index size = item_size(target.dtype());
  if (target.is_contiguous() && source.is_flat(target.size())) {
    const Index stride = source.is_repeated() ? 0 : size;
    const auto* from = static_cast<const std::byte*>(source.data);
    parallel_for(target.size(), 1, [&](Index first, Index last) {
      copy_run(last - first, size, target.data() + (first * size), size, from + (first * stride),
               stride);
    });
    return;
  }
  Walk walk(target.shape(), target, {&source, 1});
  if (const std::size_t axis = transposed_axis(walk, size)) {
    walk.swap_axes(1, axis);
    copy_tiles(walk, size);
    return;
  }
  const Walk::Axis& run = walk.axis(0);
  parallel_for(walk.count(), run.extent, [&](Index first, Index last) {
    walk.each(first, last, [&](const Walk::Pointers& at) {
      copy_run(run.extent, size, at[0], run.stride[0], at[1], run.stride[1]);
    });
  });
}

template <class To, class From>
To convert(From x) {
  if constexpr (std::same_as<To, bool>) {
    return x != From{};
  } else if constexpr (detail::Complex<From> && !detail::Complex<To>) {
    return convert<To>(x.real());
  } else if constexpr (detail::Complex<To> && !detail::Complex<From>) {
    return To(static_cast<To::value_type>(x));
  } else if constexpr (std::floating_point<From> && std::integral<To>) {
    using Limits = std::numeric_limits<To>;
    const auto lowest = static_cast<From>(Limits::min());
    if (x >= -lowest) {
      return Limits::max();
    }
    return std::isnan(x) ? To{} : static_cast<To>(std::max(x, lowest));
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace

void copy_into(const Array& target, const Array& source) { copy_from(target, source); }

void copy_into(const Array& target, const Window& window, const Array& source) {
  copy_from(slice(target, window), source);
}

void fill_zero(const Array& target) {
  if (target.is_contiguous()) {
    std::memset(target.data(), 0,
                static_cast<std::size_t>(target.size() * item_size(target.dtype())));
    return;
  }
  constexpr std::complex<double> kZeroBytes;
  copy_from(target, Source(&kZeroBytes));
}

Array copy(const Array& x) {
  Array result = Array::like(x.node());
  copy_into(result, x);
  return result;
}

Array contiguous(Array x) { return x.is_contiguous() ? std::move(x) : copy(x); }

Array writable(Array x) { return x.is_writable() ? std::move(x) : copy(x); }

Array zeros(DType dtype, const Shape& shape) {
  Array result(dtype, shape);
  fill_zero(result);
  return result;
}

Array uniform_zeros(DType dtype, const Shape& shape) {
  Array zero = Array::uniform(dtype, shape);
  std::fill_n(zero.data(), std::min<Index>(zero.size(), 1) * item_size(dtype), std::byte{0});
  return zero;
}

Loop cast_loop(DType from, DType to) {
  return visit(from, [&]<class From>() {
    return visit(to, []<class To>() -> Loop {
      if constexpr (std::same_as<From, To>) {
        return [](Index count, void* out, const void* const* inputs, unsigned repeated) {
          constexpr Index kSize = sizeof(To);
          copy_run(count, kSize, static_cast<std::byte*>(out), kSize,
                   static_cast<const std::byte*>(inputs[0]), repeated != 0 ? 0 : kSize);
        };
      } else {
        return loop_of<To, From>([](From element) { return convert<To>(element); });
      }
    });
  });
}

Array cast(Array x, DType dtype) {
  return x.dtype() == dtype ? std::move(x)
                            : map(cast_loop(x.dtype(), dtype), dtype, x.shape(), {x});
}

}  // namespace xtape::kernels
