#include <algorithm>
#include <xtape/detail/primitives.hpp>
#include <xtape/kernels/pool.hpp>
#include <xtape/ops/joins.hpp>

#include "../checks.hpp"

namespace xtape {
namespace {

using kernels::Window;

XTAPE_OP(kConcat, "concat");
XTAPE_OP(kPack, "pack");
XTAPE_OP(kUnpack, "unpack");
XTAPE_OP(kSplit, "split");
XTAPE_OP(kConcatOffset, "concat_offset", Gradient::none);

DType joint_dtype(const TensorList& tensors) {
  if (tensors.size() == 0) {
    fail<ShapeError>("there are no inputs");
  }
  DType dtype = tensors[0].dtype();
  for (const Tensor& x : tensors) {
    dtype = kernels::promote(dtype, x.dtype());
  }
  return dtype;
}

void require_joinable(const Shape& shape, std::size_t input, const Shape& first, Index axis) {
  bool fits = shape.rank() == first.rank();
  for (Index k = 0; fits && k < first.rank(); ++k) {
    fits = k == axis || shape[k] == first[k];
  }
  if (!fits) {
    fail<ShapeError>("input ", input, " has shape ", shape, ", but input 0 has ", first,
                     "; they may differ only on axis ", axis);
  }
}

/// The window of one piece, which `step` moves along an axis.
class Pieces {
 public:
  /// If `drops_axis`, each piece has one step and lacks the axis.
  Pieces(const Shape& shape, Index axis, bool drops_axis)
      : window_(Window::along(shape, axis, 0, 0)), axis_(axis), drops_axis_(drops_axis) {
    if (drops_axis) {
      window_.shape = kernels::spliced(shape, axis, axis + 1, {});
    }
  }

  const Window& next(Index size = 1) {
    window_.start[axis_] += std::exchange(window_.count[axis_], size);
    if (!drops_axis_) {
      window_.shape[axis_] = size;
    }
    return window_;
  }

 private:
  Window window_;
  Index axis_;
  bool drops_axis_;
};

/// An empty or broadcast tensor may have more pieces than memory could hold.
std::vector<Tensor> list_with_room(Index count) {
  kernels::require_memory(static_cast<std::size_t>(std::min<Index>(count, Index{1} << 48)) * 2 *
                          sizeof(kernels::Node));
  std::vector<Tensor> list;
  list.reserve(static_cast<std::size_t>(count));
  return list;
}

template <class SizeOf>
std::vector<Tensor> cut(Call& call, const Tensor& x, Index axis, Index count, SizeOf size_of,
                        bool drops_axis) {
  const Array whole = value_of(x);
  Pieces pieces(x.shape(), axis, drops_axis);
  std::vector<Tensor> outputs = list_with_room(count);
  for (Index i = 0; i < count; ++i) {
    call.output(outputs.emplace_back(kernels::slice(whole, pieces.next(size_of(i)))));
  }
  call.record([axis, drops_axis](std::span<Tensor> g, Sink& sink) {
    sink.add(0, drops_axis ? pack(g, axis) : concat(g, axis));
  });
  return outputs;
}

}  // namespace

Tensor concat(const TensorList& tensors, Axis axis) {
  Call call(kConcat, tensors);
  const DType dtype = joint_dtype(tensors);
  if (tensors[0].rank() == 0) {
    fail<ShapeError>("input 0 has rank 0, and so no axis to join along; use pack");
  }
  Shape shape = tensors[0].shape();
  const Index along = kernels::wrap_axis(axis, shape);
  Dims sizes;
  shape[along] = 0;
  for (const Tensor& x : tensors) {
    require_joinable(x.shape(), sizes.size(), tensors[0].shape(), along);
    sizes.push_back(x.shape()[along]);
    shape[along] = kernels::checked_add(shape[along], sizes.back());
  }
  Array y(dtype, shape);
  Pieces pieces(shape, along, false);
  for (const Tensor& x : tensors) {
    kernels::copy_into(y, pieces.next(x.shape()[along]), detail::value_as(x, dtype));
  }
  return call.record(std::move(y), [along, sizes = std::move(sizes)](const Tensor& g, Sink& sink) {
    Pieces parts(g.shape(), along, false);
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      if (const Window& window = parts.next(sizes[i]); sink.wants(i)) {
        sink.add(i, detail::read_window(g, window));
      }
    }
  });
}

Tensor pack(const TensorList& tensors, Axis axis) {
  Call call(kPack, tensors);
  const DType dtype = joint_dtype(tensors);
  const Shape& each = tensors[0].shape();
  const Index along = kernels::wrap_axis(axis, each, 1);
  for (std::size_t i = 1; i < tensors.size(); ++i) {
    if (tensors[i].shape() != each) {
      fail<ShapeError>("input ", i, " has shape ", tensors[i].shape(), ", but input 0 has ", each);
    }
  }
  Array y(dtype, kernels::spliced(each, along, along, {tensors.size()}));
  Pieces pieces(y.shape(), along, true);
  for (const Tensor& x : tensors) {
    kernels::copy_into(y, pieces.next(), detail::value_as(x, dtype));
  }
  return call.record(std::move(y), [along, count = tensors.size()](const Tensor& g, Sink& sink) {
    Pieces parts(g.shape(), along, true);
    for (std::size_t i = 0; i < count; ++i) {
      if (const Window& window = parts.next(); sink.wants(i)) {
        sink.add(i, detail::read_window(g, window));
      }
    }
  });
}

std::vector<Tensor> unpack(const Tensor& x, Axis axis) {
  Call call(kUnpack, x);
  const Index along = kernels::wrap_axis(axis, x.shape());
  return cut(call, x, along, x.shape()[along], [](Index) { return Index{1}; }, true);
}

std::vector<Tensor> split(const Tensor& x, const Dims& sizes, Axis axis) {
  Call call(kSplit, x);
  const Index along = kernels::wrap_axis(axis, x.shape());
  const auto unknowns = std::ranges::count(sizes, -1);
  Index rest = x.shape()[along];
  for (const Index size : sizes) {
    rest = size < -1 || rest < 0 ? -1 : rest - std::max<Index>(size, 0);
  }
  if (unknowns > 1 || rest < 0 || (unknowns == 0 && rest > 0)) {
    fail<ShapeError>("sizes ", sizes, " must add up to the extent of axis ", along, " of shape ",
                     x.shape(), ", with at most one -1");
  }
  return cut(
      call, x, along, sizes.rank(), [&](Index i) { return sizes[i] < 0 ? rest : sizes[i]; }, false);
}

std::vector<Tensor> split(const Tensor& x, Integer count, Axis axis) {
  Call call(kSplit, x);
  const Index along = kernels::wrap_axis(axis, x.shape());
  const Index extent = x.shape()[along];
  if (count < 1 || extent % count != 0) {
    fail<ShapeError>("axis ", along, " of shape ", x.shape(), " does not divide into ",
                     Index{count}, " equal pieces");
  }
  return cut(call, x, along, count, [size = extent / count](Index) { return size; }, false);
}

std::vector<Dims> concat_offset(const std::vector<Shape>& shapes, Axis axis) {
  const kernels::OpName name(kConcatOffset.name);
  std::vector<Dims> offsets;
  Index start = 0;
  for (const Shape& shape : shapes) {
    const Index along = kernels::wrap_axis(axis, shapes[0]);
    kernels::checked_size(shape);
    require_joinable(shape, offsets.size(), shapes[0], along);
    offsets.push_back(Dims::filled(shape.rank(), 0));
    offsets.back()[along] = start;
    start = kernels::checked_add(start, shape[along]);
  }
  return offsets;
}

}  // namespace xtape
