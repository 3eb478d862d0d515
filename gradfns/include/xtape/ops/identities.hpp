#pragma once

#include <string_view>
#include <xtape/operand.hpp>

// Ops that return their input's value.
namespace xtape {

/// `x`, as a value of its own on the tape.
Tensor identity(const Tensor& x);
/// The same as `identity`, since a tensor has value semantics.
Tensor ref_identity(const Tensor& x);
/// `x` in memory of its own, with its gradient. A slice keeps all of its parent alive, and this
/// does not.
Tensor copy(const Tensor& x);
/// `x`, as a constant.
Tensor stop_gradient(const Tensor& x);
/// A constant from a number, braces, an xtensor expression or a tensor.
Tensor constant(const Tensor& value);

/// `x`. Throws NumericsError, with `message`, if it or its gradient has a NaN or an infinity.
Tensor check_numerics(const Tensor& x, std::string_view message = "");

}  // namespace xtape
