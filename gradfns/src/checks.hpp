#pragma once

#include <xtape/detail/call.hpp>
#include <xtape/kernels/copy.hpp>

// The promotions and the checks of arguments that ops of several families share.
namespace xtape {

using detail::BuiltinOp;
using detail::Call;
using detail::detached;
using detail::Gradient;
using detail::Sink;
using detail::value_of;
using kernels::Array;
using kernels::fail;

namespace detail {

/// The dtype in which `operand` meets a tensor of `dtype`. A literal widens no floating dtype, and
/// no integer one that holds it.
DType promote(DType dtype, const Operand& operand);
DType common_dtype(const Operand& a, const Operand& b);

/// float64 in place of a dtype that is not floating.
inline DType floating(DType dtype) { return is_floating(dtype) ? dtype : DType::float64; }

inline Array value_as(const Tensor& x, DType dtype) { return kernels::cast(value_of(x), dtype); }

/// The value in a real dtype. Throws TypeError for a complex one.
Array real_value(const Tensor& x, const char* argument);

/// The value as contiguous int64. Throws TypeError unless it is empty or holds integers.
Array integer_value(const Tensor& x, const char* argument);

void require_not_complex(DType dtype, const char* argument);
void require_rank(const Tensor& x, Index rank, const char* argument);
void require_rank_at_least(const Tensor& x, Index rank, const char* argument);
/// Checks that a list has one entry for each axis of `shape`.
void require_one_for_each_axis(std::size_t count, const Shape& shape, const char* argument);
/// Checks that writing `value` into a tensor of `dtype` loses no fraction or imaginary part.
void require_storable(DType value, DType dtype);

/// Wraps negative axes, and checks that each axis of `shape` appears once.
Dims checked_permutation(const Dims& permutation, const Shape& shape);

}  // namespace detail
}  // namespace xtape
