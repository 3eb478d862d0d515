#include <xtape/detail/tape_storage.hpp>
#include <xtape/detail/ties.hpp>
#include <xtape/detail/value.hpp>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/kernels/print.hpp>
#include <xtape/tensor.hpp>

namespace xtape {

using kernels::fail;

constinit const Shape Tensor::kScalarShape;

Index Tensor::shape(Axis axis) const {
  const kernels::OpName name("shape");
  return shape()[kernels::wrap_axis(axis, shape())];
}

bool detail::is_true(const Tensor& condition) {
  if (condition.size() != 1) {
    fail<ShapeError>("a condition needs one element, but the tensor has shape ", condition.shape(),
                     "; use all() or any(), or where() to choose element by element");
  }
  if (is_real(condition.dtype())) {
    thread_state.has_unrecorded_use = true;
    note_comparison(Formula::equal, compared(condition), {}, __builtin_return_address(0));
  }
  return *kernels::cast(value_of(condition), DType::boolean).data<bool>();
}

kernels::Array detail::boxed(Handle handle) {
  switch (handle.kind()) {
    case kInlineDouble: return kernels::scalar_array(handle.as_double);
    case kInlineFloat: return kernels::scalar_array(handle.as_float);
    default:
      return kernels::cast(kernels::scalar_array(handle.as_integer.value), handle.as_integer.dtype);
  }
}

std::ostream& operator<<(std::ostream& out, const Tensor& x) {
  kernels::print(out, detail::peek(x));
  return out;
}

void detail::fail_ragged(const Shape& shape, Index axis, std::size_t found) {
  fail<ShapeError>("Tensor: the braces are ragged: one list on axis ", axis, " has ", found,
                   " entries, but the first has ", shape[axis]);
}

void detail::fail_moved_from(const Shape& shape) {
  fail<ShapeError>("Tensor: an xtensor container of shape ", shape,
                   " lacks its elements; it may have been moved from");
}

kernels::Array detail::leave_tape(const Tensor& x, DType dtype, bool one_element) {
  const kernels::OpName name(one_element ? "item" : "array");
  if (one_element && x.size() != 1) {
    fail<ShapeError>("needs one element, but the tensor has shape ", x.shape());
  }
  if (is_complex(x.dtype()) && !is_complex(dtype)) {
    fail<TypeError>("converting ", x.dtype(), " to ", dtype,
                    " would drop the imaginary part; ask for a std::complex, or take real()");
  }
  if (const TapeStorage* storage = thread_state.recording; storage != nullptr) {
    thread_state.left_tape |= storage->holds(handle_of(x).id());
    thread_state.has_unrecorded_use |= storage->holds(handle_of(x).id());
  }
  return kernels::contiguous(kernels::cast(value_of(x), dtype));
}

}  // namespace xtape
