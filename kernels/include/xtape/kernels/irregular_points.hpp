#pragma once

#include <array>
#include <cstdint>
#include <xtape/kernels/rules.hpp>

// The points at which the chain rule can go wrong although each derivative in it is right: kinks,
// and points at which a derivative is infinite.
namespace xtape::kernels::rules {

struct IrregularPoints {
  enum class Kind : std::uint8_t {
    none,
    infinite_derivative,  ///< Where one operand has one of two values.
    kink_at_zero,         ///< Where the first operand is zero.
    kink_at_equal,        ///< Where the operands are equal.
    kink_at_origin,       ///< Where both operands are zero.
  };

  Kind kind = Kind::none;
  std::uint8_t operand = 0;
  std::array<float, 2> values{};  ///< They are equal if there is only one.

  [[nodiscard]] constexpr bool are_kinks() const { return kind >= Kind::kink_at_zero; }

  [[nodiscard]] XTAPE_INLINE constexpr bool contain(double a, double b) const {
    const double x = operand == 0 ? a : b;
    switch (kind) {
      case Kind::none: return false;
      case Kind::kink_at_equal: return a == b;
      case Kind::kink_at_origin: return a == 0 && b == 0;
      default: return x == values[0] || x == values[1];
    }
  }
};

template <const auto& R>
inline constexpr IrregularPoints kIrregularPoints = [] {
  using enum IrregularPoints::Kind;
  const auto is_among = [](auto list) { return has_row(list, kRow<R>); };
  // clang-format off
  return is_among(List<kSqrt, kRsqrt, kCbrt, kPow, kReciprocal, kLog, kLog2, kLog10>()) ? IrregularPoints{infinite_derivative, 0, {0, 0}}
       : is_among(List<kDiv, kXlogy, kGammainc, kGammaincc>())  ? IrregularPoints{infinite_derivative, 1, {0, 0}}
       : is_among(List<kAsin, kAcos, kAtanh, kErfinv>())        ? IrregularPoints{infinite_derivative, 0, {-1, 1}}
       : is_among(List<kLog1p>())                               ? IrregularPoints{infinite_derivative, 0, {-1, -1}}
       : is_among(List<kAcosh>())                               ? IrregularPoints{infinite_derivative, 0, {1, 1}}
       : is_among(List<kNdtri>())                               ? IrregularPoints{infinite_derivative, 0, {0, 1}}
       : is_among(List<kAbs, kFabs, kRelu, kCopysign>())        ? IrregularPoints{kink_at_zero}
       : is_among(List<kMaximum, kMinimum, kFmax, kFmin, kStdMax, kStdMin, kFdim>()) ? IrregularPoints{kink_at_equal}
       : is_among(List<kHypot>())                               ? IrregularPoints{kink_at_origin}
                                                                : IrregularPoints{};
  // clang-format on
}();

}  // namespace xtape::kernels::rules
