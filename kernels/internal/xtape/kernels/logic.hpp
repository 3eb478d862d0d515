#pragma once

#include <xtape/kernels/map.hpp>

// Elementwise kernels that make or use booleans, and those on the parts of complex numbers.
namespace xtape::kernels {

enum class Comparison : std::uint8_t { equal, not_equal, less, less_equal, greater, greater_equal };
enum class Property : std::uint8_t { nan, infinite, finite };

/// The loops of the next three functions, for operands of a dtype.
Loop comparison_loop(Comparison comparison, DType dtype);
Loop property_loop(Property property, DType dtype);
Loop choice_loop(DType dtype);

/// `a` and `b` have one dtype, which is not complex if the comparison is of order.
Array compare(Comparison comparison, const Array& a, const Array& b);

Array has_property(Property property, const Array& x);

/// `condition` is bool; the others have one dtype. All three broadcast.
Array where(const Array& condition, const Array& chosen, const Array& otherwise);

/// The imaginary parts of a complex array.
Array imaginary_part(const Array& x);

/// The magnitudes of a complex array.
Array magnitude(const Array& x);

Array conjugate(const Array& x);

/// The parts have one real dtype, and broadcast.
Array make_complex(const Array& real, const Array& imaginary);

}  // namespace xtape::kernels
