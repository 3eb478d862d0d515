#include <algorithm>
#include <xtape/detail/primitives.hpp>
#include <xtape/ops/layout.hpp>

#include "../checks.hpp"

namespace xtape {
namespace {

using kernels::AxisSet;
using kernels::Window;

XTAPE_OP(kReshape, "reshape");
XTAPE_OP(kExpandDims, "expand_dims");
XTAPE_OP(kSqueeze, "squeeze");
XTAPE_OP(kTranspose, "transpose");
XTAPE_OP(kReverse, "reverse");
XTAPE_OP(kReverseSequence, "reverse_sequence");
XTAPE_OP(kBroadcastTo, "broadcast_to");
XTAPE_OP(kTile, "tile");

Tensor record_reshape(Call& call, const Tensor& x, const Shape& shape) {
  return call.record(kernels::reshape(value_of(x), shape), [](Tensor g, Sink& sink) {
    g = reshape(g, sink.shape(0));  // Drops the old handle, so that the sink may take the buffer.
    sink.add(0, std::move(g));
  });
}

Shape inferred(const Shape& wanted, const Tensor& x) {
  Shape shape = wanted;
  Index* unknown = std::ranges::find(shape, -1);
  if (std::ranges::count(shape, -1) > 1) {
    fail<ShapeError>("shape ", wanted, " has more than one extent to infer");
  }
  if (unknown != shape.end()) {
    *unknown = 1;
    const Index known = kernels::checked_size(shape);
    if (known == 0) {
      fail<ShapeError>("the -1 in shape ", wanted, " cannot be inferred beside an extent of 0");
    }
    *unknown = x.size() / known;
  }
  if (kernels::checked_size(shape) != x.size()) {
    fail<ShapeError>("the ", x.size(), " elements of shape ", x.shape(), " do not fill shape ",
                     wanted);
  }
  return shape;
}

Tensor record_reverse(Call& call, const Tensor& x, AxisSet axes) {
  return call.record(kernels::reverse(value_of(x), axes), [axes](const Tensor& g, Sink& sink) {
    Call again(kReverse, g);
    sink.add(0, record_reverse(again, g, axes));
  });
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  Call call(kReshape, x);
  return record_reshape(call, x, inferred(shape, x));
}

Tensor expand_dims(const Tensor& x, Axis axis) {
  Call call(kExpandDims, x);
  const Index at = kernels::wrap_axis(axis, x.shape(), 1);
  return record_reshape(call, x, kernels::spliced(x.shape(), at, at, {1}));
}

Tensor squeeze(const Tensor& x, const Axes& axes) {
  Call call(kSqueeze, x);
  const AxisSet named = axes.of(x.shape());
  Shape shape;
  for (Index axis = 0; const Index extent : x.shape()) {
    if (named.contains(axis) && extent != 1 && !axes.is_all()) {
      fail<ShapeError>("axis ", axis, " of shape ", x.shape(), " does not have extent 1");
    }
    if (!named.contains(axis++) || extent != 1) {
      shape.push_back(extent);
    }
  }
  return record_reshape(call, x, shape);
}

Tensor transpose(const Tensor& x, const Dims& permutation) {
  Call call(kTranspose, x);
  const Dims order = detail::checked_permutation(permutation, x.shape());
  return call.record(kernels::transpose(value_of(x), order), [order](const Tensor& g, Sink& sink) {
    sink.add(0, transpose(g, kernels::inverted(order)));
  });
}

Tensor transpose(const Tensor& x) {
  Dims order = kernels::iota(x.rank());
  std::ranges::reverse(order);
  return transpose(x, order);
}

Tensor detail::swap_last_axes(const Tensor& x) {
  return transpose(x, kernels::joined(kernels::iota(x.rank() - 2), {-1, -2}));
}

Tensor reverse(const Tensor& x, const Axes& axes) {
  Call call(kReverse, x);
  return record_reverse(call, x, axes.of(x.shape()));
}

template <std::same_as<bool> Flag>
Tensor reverse(const Tensor& x, const std::vector<Flag>& flags) {
  Call call(kReverse, x);
  detail::require_one_for_each_axis(flags.size(), x.shape(), "flags");
  AxisSet axes;
  for (Index axis = 0; axis < x.rank(); ++axis) {
    if (flags[axis]) {
      axes.insert(axis);
    }
  }
  return record_reverse(call, x, axes);
}
template Tensor reverse(const Tensor& x, const std::vector<bool>& flags);

Tensor reverse_sequence(const Tensor& x, const Tensor& lengths, Axis seq_axis, Axis batch_axis) {
  Call call(kReverseSequence, x, lengths);
  const Index seq = kernels::wrap_axis(seq_axis, x.shape());
  const Index batch = kernels::wrap_axis(batch_axis, x.shape());
  if (seq == batch) {
    fail<ShapeError>("seq_axis and batch_axis are both axis ", seq, " of shape ", x.shape());
  }
  if (lengths.shape() != Shape{x.shape()[batch]}) {
    fail<ShapeError>("lengths has shape ", lengths.shape(), ", but must be a vector along axis ",
                     batch, " of shape ", x.shape());
  }
  const Array counts = detail::integer_value(lengths, "lengths");
  const Array source = value_of(x);
  Array y = kernels::copy(source);
  for (Index i = 0; i < counts.size(); ++i) {
    const Index length = counts.data<Index>()[i];
    if (length < 0 || length > x.shape()[seq]) {
      fail<IndexError>("lengths[", i, "] = ", length, " is out of range for axis ", seq,
                       " of shape ", x.shape());
    }
    Window window = Window::along(x.shape(), batch, i, 1);
    window.count[seq] = window.shape[seq] = length;
    kernels::copy_into(kernels::slice(y, window),
                       kernels::reverse(kernels::slice(source, window), AxisSet({seq}, x.shape())));
  }
  return call.record(std::move(y),
                     [seq, batch, lengths = call.save(lengths)](const Tensor& g, Sink& sink) {
                       sink.add(0, reverse_sequence(g, lengths, seq, batch));
                     });
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  Call call(kBroadcastTo, x);
  if (!kernels::broadcasts_to(x.shape(), shape)) {
    fail<ShapeError>("shape ", x.shape(), " does not broadcast to ", shape);
  }
  return call.record(kernels::broadcast_to(value_of(x), shape),
                     [](Tensor g, Sink& sink) { sink.add(0, std::move(g)); });
}

Tensor tile(const Tensor& x, const Dims& multiples) {
  Call call(kTile, x);
  detail::require_one_for_each_axis(multiples.size(), x.shape(), "multiples");
  // Tiling is a broadcast from `single` to `repeated`, which leave out axes of extent 1.
  Shape single;
  Shape repeated;
  Shape shape;
  for (Index axis = 0; const Index extent : x.shape()) {
    const Index multiple = multiples[axis++];
    if (multiple < 0) {
      fail<ShapeError>("multiples ", multiples, " has a negative entry");
    }
    if (multiple != 1) {
      single.push_back(1);
      repeated.push_back(multiple);
    }
    if (extent != 1) {
      single.push_back(extent);
      repeated.push_back(extent);
    }
    shape.push_back(kernels::checked_multiply(extent, multiple));
  }
  kernels::checked_size(shape);
  const Array tiles = kernels::broadcast_to(kernels::reshape(value_of(x), single), repeated);
  return call.record(
      kernels::reshape(tiles, shape), [single, repeated](const Tensor& g, Sink& sink) {
        sink.add(0, reshape(detail::sum_to(reshape(g, repeated), single), sink.shape(0)));
      });
}

}  // namespace xtape
