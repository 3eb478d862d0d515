#include "checks.hpp"

namespace xtape::detail {

DType promote(DType dtype, const Operand& operand) {
  const DType other = operand->dtype();
  if (!operand.is_literal()) {
    return kernels::promote(dtype, other);
  }
  if (is_floating(dtype) || is_floating(other)) {
    return is_complex(other) ? kernels::promote(floating(dtype), DType::complex64)
                             : floating(dtype);
  }
  const bool fits = is_integer(dtype) &&
                    Tensor(value_as(*operand, dtype)).item<Index>() == operand->item<Index>();
  return fits ? dtype : kernels::promote(dtype, other);
}

DType common_dtype(const Operand& a, const Operand& b) {
  if (a.is_literal() && b.is_literal()) {
    return kernels::promote(a->dtype(), b->dtype());
  }
  return a.is_literal() ? promote(b->dtype(), a) : promote(a->dtype(), b);
}

Array real_value(const Tensor& x, const char* argument) {
  require_not_complex(x.dtype(), argument);
  return value_as(x, floating(x.dtype()));
}

Array integer_value(const Tensor& x, const char* argument) {
  if (!is_integer(x.dtype()) && x.size() > 0) {
    fail<TypeError>(argument, " must hold integers, but is ", x.dtype());
  }
  return kernels::contiguous(value_as(x, DType::int64));
}

void require_not_complex(DType dtype, const char* argument) {
  if (is_complex(dtype)) {
    fail<TypeError>(argument, " must not be complex, but is ", dtype);
  }
}

void require_rank(const Tensor& x, Index rank, const char* argument) {
  if (x.rank() != rank) {
    fail<ShapeError>(argument, " must have rank ", rank, ", but has shape ", x.shape());
  }
}

void require_rank_at_least(const Tensor& x, Index rank, const char* argument) {
  if (x.rank() < rank) {
    fail<ShapeError>(argument, " must have rank ", rank, " or more, but has shape ", x.shape());
  }
}

void require_one_for_each_axis(std::size_t count, const Shape& shape, const char* argument) {
  if (count != shape.size()) {
    fail<ShapeError>(argument, " must have one entry for each axis of shape ", shape, ", but has ",
                     count);
  }
}

void require_storable(DType value, DType dtype) {
  if (kernels::category(value) > kernels::category(dtype)) {
    fail<TypeError>("cannot write ", value, " values into a tensor of ", dtype,
                    "; cast one of them");
  }
}

Dims checked_permutation(const Dims& permutation, const Shape& shape) {
  require_one_for_each_axis(permutation.size(), shape, "the permutation");
  static_cast<void>(kernels::AxisSet(permutation, shape));
  Dims wrapped;
  for (const Index axis : permutation) {
    wrapped.push_back(kernels::wrap_axis(axis, shape));
  }
  return wrapped;
}

}  // namespace xtape::detail
