#include <xtape/detail/session.hpp>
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

Tensor::operator bool() const {
  if (size() != 1) {
    fail<ShapeError>("a condition needs one element, but the tensor has shape ", shape(),
                     "; use all() or any(), or where() to choose element by element");
  }
  return *kernels::cast(detail::value_of(*this), DType::boolean).data<bool>();
}

std::ostream& operator<<(std::ostream& out, const Tensor& x) {
  kernels::print(out, detail::value_of(x));
  return out;
}

void detail::fail_ragged(const Shape& shape, Index axis, std::size_t found) {
  fail<ShapeError>("Tensor: the braces are ragged: one list on axis ", axis, " has ", found,
                   " entries, but the first has ", shape[axis]);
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
  if (const Session* session = thread_state.recording; session != nullptr) {
    thread_state.left_tape |= session->holds(handle_of(x).id());
  }
  return kernels::contiguous(kernels::cast(value_of(x), dtype));
}

}  // namespace xtape
