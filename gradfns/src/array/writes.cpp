#include <xtape/detail/primitives.hpp>
#include <xtape/kernels/loops.hpp>
#include <xtape/ops/conversions.hpp>
#include <xtape/ops/elementwise.hpp>
#include <xtape/ops/slices.hpp>

#include "../checks.hpp"
#include "subscripts.hpp"

namespace xtape {
namespace {

using detail::Write;
using kernels::Window;

XTAPE_OP(kUpdate, "strided_slice_update");
XTAPE_OP(kAdd, "strided_slice_add");

const kernels::Node* storage_of(const kernels::Node& node) {
  return node.owner != nullptr ? node.owner : &node;
}

/// Changes a window of `x` by `change(view, value)`, and makes `x` the output of `call`.
template <class Change>
void modify(Call& call, Tensor& x, const Window& window, Tensor value, Change change) {
  detail::require_storable(value.dtype(), x.dtype());
  if (!kernels::broadcasts_to(value.shape(), window.shape)) {
    fail<ShapeError>("a value of shape ", value.shape(),
                     " does not broadcast to the slice, of shape ", window.shape);
  }
  Array source = kernels::cast(detail::take_value(value), x.dtype());
  const detail::Handle& handle = detail::handle_of(x);
  if (handle.is_array() && storage_of(source.node()) == storage_of(*handle.node)) {
    source = kernels::copy(source);  // Lets go of a view of `x`, which would force a whole copy.
  }
  const bool in_place = handle.is_array() && kernels::is_writable(*handle.node);
  Array target = in_place ? value_of(x) : kernels::copy(value_of(x));
  const Array view = kernels::slice(target, window);
  call.reserve();
  change(view, source);
  target.note_written();
  x = std::move(target);
  call.output(x);
}

/// The gradient of the written value, as a copy, so that `g` can then be changed in place.
void add_value_gradient(const Tensor& g, const Window& window, Sink& sink) {
  if (sink.wants(1)) {
    Tensor part = detail::read_window(g, window);
    Call::compact(part);
    sink.add(1, std::move(part));
  }
}

template <class Slice>
Window checked_window(const Tensor& x, const Slice& slice) {
  const kernels::OpName name(kUpdate.name);
  return detail::window_of(x.shape(), slice);
}

}  // namespace

void detail::write_window(Tensor& x, const Window& window, Tensor value) {
  Call call(kUpdate, x, value);
  modify(call, x, window, std::move(value),
         [](const Array& view, const Array& source) { kernels::copy_into(view, source); });
  call.record([window](Tensor g, Sink& sink) {
    add_value_gradient(g, window, sink);
    sink.add_except(0, window, std::move(g));
  });
}

void detail::add_window(Tensor& x, const Window& window, Tensor value) {
  Call call(kAdd, x, value);
  modify(call, x, window, std::move(value),
         [](const Array& view, const Array& source) { kernels::add_into(view, source); });
  call.record([window](Tensor g, Sink& sink) {
    add_value_gradient(g, window, sink);
    sink.add(0, std::move(g));
  });
}

void detail::write_subscripts(Tensor& x, std::span<const Subscript> subscripts, Write write,
                              Operand& value) {
  const Window window = checked_window(x, subscripts);
  // Each result is named first, so that no view of `x` is alive at the write.
  Tensor result = value.take();
  if (write == Write::subtract) {
    result = -cast(result, kernels::promote(result.dtype(), x.dtype()));
  } else if (write == Write::multiply) {
    result = read_window(x, window) * std::move(result);
  } else if (write == Write::divide) {
    result = read_window(x, window) / std::move(result);
  }
  (write == Write::add || write == Write::subtract ? add_window : write_window)(x, window,
                                                                                std::move(result));
}

Tensor strided_slice_update(Tensor x, const SliceSpec& spec, Operand value) {
  detail::write_window(x, checked_window(x, spec), value.take());
  return x;
}

}  // namespace xtape
