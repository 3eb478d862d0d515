#pragma once

#include <cmath>

#include "nest.hpp"

// What each opcode means.
namespace xtape::detail::loops {

inline constexpr std::uint64_t kAllBits = ~std::uint64_t{0};

inline std::uint64_t bits_of(double x) { return std::bit_cast<std::uint64_t>(x); }
inline std::uint32_t bits_of(float x) { return std::bit_cast<std::uint32_t>(x); }
template <class T = double>
T mask_of(bool holds) {
  return std::bit_cast<T>(-static_cast<decltype(bits_of(T()))>(holds));
}

/// For any opcode with operands, but a call. A product is rounded before it is added; a back end
/// may fuse a loose one.
template <class T>
[[gnu::always_inline]] inline T evaluate(Opcode opcode, T a, T b, T c) {
  switch (opcode) {
    case Opcode::copy: return a;
    case Opcode::neg: return -a;
    case Opcode::abs: return std::fabs(a);
    case Opcode::sqrt: return std::sqrt(a);
    case Opcode::floor: return std::floor(a);
    case Opcode::ceil: return std::ceil(a);
    case Opcode::round: return std::nearbyint(a);
    case Opcode::narrow: return static_cast<float>(a);
    case Opcode::add: return a + b;
    case Opcode::sub: return a - b;
    case Opcode::mul: return a * b;
    case Opcode::div: return a / b;
    case Opcode::larger: return a > b ? a : b;
    case Opcode::smaller: return a < b ? a : b;
    case Opcode::equal: return mask_of<T>(a == b);
    case Opcode::not_equal: return mask_of<T>(a != b);
    case Opcode::less: return mask_of<T>(a < b);
    case Opcode::less_equal: return mask_of<T>(a <= b);
    case Opcode::same_bits: return mask_of<T>(bits_of(a) == bits_of(b));
    case Opcode::either: return std::bit_cast<T>(bits_of(a) | bits_of(b));
    case Opcode::keep: return std::bit_cast<T>(bits_of(a) & bits_of(b));
    case Opcode::drop: return std::bit_cast<T>(~bits_of(a) & bits_of(b));
    case Opcode::mul_add: return (a * b) + c;
    case Opcode::mul_sub: return (a * b) - c;
    case Opcode::sub_mul: return c - (a * b);
    case Opcode::select:
      return std::bit_cast<T>((bits_of(a) & bits_of(b)) | (~bits_of(a) & bits_of(c)));
    default: return 0;
  }
}

/// The most numbers that `call_on_lanes` takes at once.
inline constexpr std::size_t kMostCallLanes = 128;

/// Calls a function on `count` adjacent numbers of each operand, by its loop if it has one. `out`
/// may be an operand.
void call_on_lanes(const Function& function, std::size_t count, double* out, const double* a,
                   const double* b, const double* c);

}  // namespace xtape::detail::loops
