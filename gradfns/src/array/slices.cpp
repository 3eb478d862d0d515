#include <xtape/detail/primitives.hpp>
#include <xtape/ops/slices.hpp>

#include "../checks.hpp"
#include "subscripts.hpp"

namespace xtape {
namespace {

using kernels::Window;

XTAPE_OP(kSlice, "slice");
XTAPE_OP(kStridedSlice, "strided_slice");
XTAPE_OP(kStridedSliceGrad, "strided_slice_grad");

/// Whether `x(coordinates...)` is a real scalar that needs at most an element entry.
bool is_plain_element(const Tensor& x, std::size_t coordinates) {
  const detail::ThreadState& state = detail::thread_state;
  const detail::Handle& handle = detail::handle_of(x);
  return handle.is_array() && is_real(x.dtype()) && coordinates == x.shape().size() &&
         (handle.id() == 0 ? state.detour == 0 : state.flat->holds(handle.id()));
}

[[gnu::noinline]] detail::Handle read_by_window(const Tensor& x,
                                                std::span<const Index> coordinates) {
  const kernels::PoolVector<detail::Subscript> subscripts(coordinates.begin(), coordinates.end());
  Tensor y = detail::read_subscripts(x, subscripts);
  return std::exchange(detail::handle_of(y), {});
}

}  // namespace

detail::Handle detail::read_element(const Tensor& x, std::span<const Index> coordinates) {
  if (!is_plain_element(x, coordinates.size())) [[unlikely]] {
    return read_by_window(x, coordinates);
  }
  const kernels::Node& node = *handle_of(x).node;
  Index offset = 0;
  Index position = 0;
  for (std::size_t axis = 0; axis < coordinates.size(); ++axis) {
    const Index extent = node.shape[axis];
    const Index index = coordinates[axis] < 0 ? coordinates[axis] + extent : coordinates[axis];
    if (index < 0 || index >= extent) [[unlikely]] {
      return read_by_window(x, coordinates);  // It words the error.
    }
    offset = (offset * extent) + index;
    position += index * node.strides[axis];
  }
  Handle y;
  if (node.dtype == DType::float64) {
    y.as_double = reinterpret_cast<const double*>(node.data)[position];
  } else {
    y.as_float = reinterpret_cast<const float*>(node.data)[position];
    y.tag = kInlineFloat;
  }
  if (const Tag id = handle_of(x).id(); id != 0) {
    Session& session = *thread_state.recording;
    session.reserve_entry();
    y.set_id(session.append_element(session.slot_of(id), offset));
  }
  return y;
}

Tensor detail::read_window(Call& call, const Tensor& x, const Window& window) {
  Array y = kernels::slice(value_of(x), window);
  // A view would make the next write copy the whole.
  if (kernels::is_small_view(y.node()) && y.node().owner->written) {
    y = kernels::copy(y);
  }
  return call.record(std::move(y),
                     [window](Tensor g, Sink& sink) { sink.add_slice(0, window, std::move(g)); });
}

Tensor detail::read_window(const Tensor& x, const Window& window) {
  Call call(kStridedSlice, x);
  return read_window(call, x, window);
}

Tensor detail::read_subscripts(const Tensor& x, std::span<const Subscript> subscripts) {
  Call call(kStridedSlice, x);
  return read_window(call, x, window_of(x.shape(), subscripts));
}

Tensor slice(const Tensor& x, const Dims& begin, const Dims& sizes) {
  Call call(kSlice, x);
  return read_window(call, x, detail::window_of(x.shape(), begin, sizes));
}

Tensor strided_slice(const Tensor& x, const SliceSpec& spec) {
  Call call(kStridedSlice, x);
  return read_window(call, x, detail::window_of(x.shape(), spec));
}

Tensor strided_slice(const Tensor& x, const Dims& begin, const Dims& end, const Dims& strides) {
  return strided_slice(x, {.begin = begin, .end = end, .strides = strides});
}

Tensor strided_slice_grad(const Tensor& cotangent, const Shape& shape, const SliceSpec& spec) {
  Call call(kStridedSliceGrad, cotangent);
  kernels::checked_size(shape);
  const Window window = detail::window_of(shape, spec);
  if (cotangent.shape() != window.shape) {
    fail<ShapeError>("the cotangent has shape ", cotangent.shape(), ", but that slice of shape ",
                     shape, " has ", window.shape);
  }
  Array y = kernels::zeros(cotangent.dtype(), shape);
  kernels::copy_into(y, window, value_of(cotangent));
  return call.record(std::move(y), [window](const Tensor& g, Sink& sink) {
    sink.add(0, detail::read_window(g, window));
  });
}

}  // namespace xtape
