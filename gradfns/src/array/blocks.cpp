#include <algorithm>
#include <xtape/detail/moves.hpp>
#include <xtape/ops/blocks.hpp>
#include <xtape/ops/layout.hpp>

#include "../checks.hpp"
#include "borders.hpp"

namespace xtape {
namespace {

using kernels::checked_multiply;

XTAPE_OP(kSpaceToBatchNd, "space_to_batch_nd");
XTAPE_OP(kBatchToSpaceNd, "batch_to_space_nd");
XTAPE_OP(kSpaceToBatch, "space_to_batch");
XTAPE_OP(kBatchToSpace, "batch_to_space");
XTAPE_OP(kSpaceToDepth, "space_to_depth");
XTAPE_OP(kDepthToSpace, "depth_to_space");

/// Sees `x` in the shape `factors`, permutes those axes, and merges them into `shape`. Factors of
/// 1 are left out, so that the rank stays within its limit.
Tensor regroup(const Tensor& x, const Shape& factors, const Dims& order, const Shape& shape) {
  if (kernels::checked_size(shape) == 0) {
    return reshape(x, shape);
  }
  Shape kept;
  Dims places;
  for (const Index factor : factors) {
    places.push_back(kept.rank());
    if (factor != 1) {
      kept.push_back(factor);
    }
  }
  Dims kept_order;
  for (const Index axis : order) {
    if (factors[axis] != 1) {
      kept_order.push_back(places[axis]);
    }
  }
  return reshape(transpose(reshape(x, kept), kept_order), shape);
}

/// The order that takes [batch, outer 0, block 0, outer 1, ..., rest] to [blocks, batch, outers,
/// rest].
Dims blocks_first(Index spatial) {
  Dims order;
  for (Index i = 0; i < spatial; ++i) {
    order.push_back((2 * i) + 2);
  }
  order.push_back(0);
  for (Index i = 0; i <= spatial; ++i) {
    order.push_back((2 * i) + 1);
  }
  return order;
}

Index block_volume(const Dims& block) {
  Index volume = 1;
  for (const Index extent : block) {
    if (extent < 1) {
      fail<ShapeError>("the block ", block, " must have positive extents");
    }
    volume = checked_multiply(volume, extent);
  }
  return volume;
}

Index divided(const Shape& shape, Index axis, Index divisor) {
  if (shape[axis] % divisor != 0) {
    fail<ShapeError>("axis ", axis, " of shape ", shape, " does not divide into blocks of ",
                     divisor);
  }
  return shape[axis] / divisor;
}

/// Extends the paddings of the spatial axes to all axes.
Paddings for_all_axes(const Tensor& x, const Dims& block, const Paddings& spatial) {
  detail::require_rank_at_least(x, block.rank() + 1, "x");
  if (spatial.size() != block.size()) {
    fail<ShapeError>("there are ", spatial.size(), " pairs of borders for the block ", block);
  }
  Paddings paddings(x.shape().size(), {0, 0});
  std::ranges::copy(spatial, paddings.begin() + 1);
  return paddings;
}

Tensor blocks_to_batch(const Tensor& x, const Dims& block, const Paddings& paddings) {
  const Index volume = block_volume(block);
  const Paddings borders = for_all_axes(x, block, paddings);
  const Shape padded = detail::padded_shape(x.shape(), borders);
  kernels::checked_size(padded);
  Shape shape = padded;
  Shape factors{padded[0]};
  shape[0] = checked_multiply(padded[0], volume);
  for (Index i = 0; i < block.rank(); ++i) {
    shape[i + 1] = divided(padded, i + 1, block[i]);
    factors.append(Dims{shape[i + 1], block[i]});
  }
  factors.push_back(kernels::product(padded, block.rank() + 1, x.rank()));
  return regroup(padded == x.shape() ? x : pad(x, borders), factors, blocks_first(block.rank()),
                 shape);
}

Tensor batch_to_blocks(const Tensor& x, const Dims& block, const Paddings& crops) {
  const Index volume = block_volume(block);
  const Paddings borders = for_all_axes(x, block, crops);
  Shape shape = x.shape();
  shape[0] = divided(x.shape(), 0, volume);
  Shape factors = kernels::joined(block, kernels::part(shape, 0, block.rank() + 1));
  factors.push_back(kernels::product(shape, block.rank() + 1, x.rank()));
  for (Index i = 0; i < block.rank(); ++i) {
    shape[i + 1] = checked_multiply(shape[i + 1], block[i]);
  }
  const kernels::Window interior = detail::interior_of(shape, borders);
  return detail::read_window(
      regroup(x, factors, kernels::inverted(blocks_first(block.rank())), shape), interior);
}

Tensor images(const Tensor& x) {
  detail::require_rank(x, 4, "x");
  return x;
}

}  // namespace

Tensor space_to_batch_nd(const Tensor& x, const Dims& block, const Paddings& paddings) {
  return compose(kSpaceToBatchNd, [&] { return blocks_to_batch(x, block, paddings); }, x);
}

Tensor batch_to_space_nd(const Tensor& x, const Dims& block, const Paddings& crops) {
  return compose(kBatchToSpaceNd, [&] { return batch_to_blocks(x, block, crops); }, x);
}

Tensor space_to_batch(const Tensor& x, Integer block_size, const Paddings& paddings) {
  const Dims block{block_size, block_size};
  return compose(kSpaceToBatch, [&] { return blocks_to_batch(images(x), block, paddings); }, x);
}

Tensor batch_to_space(const Tensor& x, Integer block_size, const Paddings& crops) {
  const Dims block{block_size, block_size};
  return compose(kBatchToSpace, [&] { return batch_to_blocks(images(x), block, crops); }, x);
}

Tensor space_to_depth(const Tensor& x, Integer block_size) {
  const auto body = [&] {
    const Shape& in = images(x).shape();
    const Index depth = checked_multiply(in[3], block_volume({block_size, block_size}));
    const Shape out{in[0], divided(in, 1, block_size), divided(in, 2, block_size), depth};
    return regroup(x, {in[0], out[1], block_size, out[2], block_size, in[3]}, {0, 1, 3, 2, 4, 5},
                   out);
  };
  return compose(kSpaceToDepth, body, x);
}

Tensor depth_to_space(const Tensor& x, Integer block_size) {
  const auto body = [&] {
    const Shape& in = images(x).shape();
    const Index depth = divided(in, 3, block_volume({block_size, block_size}));
    const Shape out{in[0], checked_multiply(in[1], block_size), checked_multiply(in[2], block_size),
                    depth};
    return regroup(x, {in[0], in[1], in[2], block_size, block_size, depth}, {0, 1, 3, 2, 4, 5},
                   out);
  };
  return compose(kDepthToSpace, body, x);
}

}  // namespace xtape
