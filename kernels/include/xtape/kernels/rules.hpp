#pragma once

#include <bit>
#include <cstdint>
#include <numbers>
#include <xtape/kernels/rule.hpp>
#include <xtape/kernels/scalar_math.hpp>

// The table of elementwise functions: each one's value and slopes, written once. Instantiated
// with `double` they give the scalar record, with SIMD packs the forward and fused backward
// loops, and with tensors the closure that serves higher derivatives.
namespace xtape::kernels::rules {

using enum Domain;

template <class T>
T larger(T a, T b) {
  return select(a >= b || a != a, a, b);  // NOLINT(misc-redundant-expression): NaN wins.
}

template <class T>
T smaller(T a, T b) {
  return select(a <= b || a != a, a, b);  // NOLINT(misc-redundant-expression): NaN wins.
}

template <class T>
T signum(T x) {
  return select(x > T(0), T(1), select(x < T(0), T(-1), x));
}

template <class T>
T product_unless_zero(T a, T b) {
  return select(a == T(0), T(0), a * b);
}

/// The test is on the bits, since under a user's `-ffast-math` the compiler would drop it.
inline double product_unless_zero(double a, double b) {
  return (std::bit_cast<std::uint64_t>(a) << 1U) == 0 ? 0 : a * b;
}

/// Never takes the exponential of a large number.
template <class T>
T logistic(T x) {
  const T decay = exp(-abs(x));
  return select(x >= T(0), T(1), decay) / (1 + decay);
}

inline constexpr double kTwoOverRootPi = 2 * std::numbers::inv_sqrtpi;
inline constexpr Slope kFlat{kNothing, [](auto...) { return 0.0; }, kGate};
inline constexpr Slope kPlusOne{kNothing, [](auto...) { return 1.0; }};
inline constexpr Slope kMinusOne{kNothing, [](auto...) { return -1.0; }};
inline constexpr Slope kFirstOperand{kA, [](auto a, auto, auto) { return a; }};
inline constexpr Slope kSecondOperand{kB, [](auto, auto b, auto) { return b; }};

// clang-format off
inline constexpr Rule kNeg{"neg", number, [](auto x) { return -x; }, kMinusOne};
inline constexpr Rule kAbs{"abs", ordered, []<class T>(T x) { return select(x <= T(0), T(0) - x, x); },
    Slope{kA, [](auto x, auto) { return signum(x); }, kGate}};
inline constexpr Rule kSign{"sign", ordered, [](auto x) { return signum(x); }, kFlat};
inline constexpr Rule kFloor{"floor", real, [](auto x) { return floor(x); }, kFlat};
inline constexpr Rule kCeil{"ceil", real, [](auto x) { return ceil(x); }, kFlat};
inline constexpr Rule kRound{"round", real, [](auto x) { return nearbyint(x); }, kFlat};
inline constexpr Rule kSquare{"square", number, [](auto x) { return x * x; },
    Slope{kA, [](auto x, auto) { return 2 * x; }}};
inline constexpr Rule kReciprocal{"reciprocal", floating, [](auto x) { return 1.0 / x; },
    Slope{kY, [](auto, auto y) { return -(y * y); }}};
inline constexpr Rule kSqrt{"sqrt", floating, [](auto x) { return sqrt(x); },
    Slope{kY, [](auto, auto y) { return 0.5 / y; }}};
inline constexpr Rule kRsqrt{"rsqrt", floating, [](auto x) { return 1.0 / sqrt(x); },
    Slope{kY, [](auto, auto y) { return -0.5 * y * y * y; }}};

inline constexpr Rule kExp{"exp", floating, [](auto x) { return exp(x); },
    Slope{kY, [](auto, auto y) { return y; }}};
inline constexpr Rule kExpm1{"expm1", real, [](auto x) { return expm1(x); },
    Slope{kA, [](auto x, auto) { return exp(x); }}};
inline constexpr Rule kLog{"log", floating, [](auto x) { return log(x); },
    Slope{kA, [](auto x, auto) { return 1 / x; }}};
inline constexpr Rule kLog1p{"log1p", real, [](auto x) { return log1p(x); },
    Slope{kA, [](auto x, auto) { return 1 / (1 + x); }}};
inline constexpr Rule kLog2{"log2", real, [](auto x) { return log2(x); },
    Slope{kA, [](auto x, auto) { return std::numbers::log2e / x; }}};
inline constexpr Rule kLog10{"log10", real, [](auto x) { return log10(x); },
    Slope{kA, [](auto x, auto) { return std::numbers::log10e / x; }}};

inline constexpr Rule kSin{"sin", floating, [](auto x) { return sin(x); },
    Slope{kA, [](auto x, auto) { return cos(x); }}};
inline constexpr Rule kCos{"cos", floating, [](auto x) { return cos(x); },
    Slope{kA, [](auto x, auto) { return -sin(x); }}};
inline constexpr Rule kTan{"tan", floating, [](auto x) { return tan(x); },
    Slope{kY, [](auto, auto y) { return 1 + y * y; }}};
inline constexpr Rule kAsin{"asin", floating, [](auto x) { return asin(x); },
    Slope{kA, [](auto x, auto) { return 1 / sqrt((1 - x) * (1 + x)); }}};
inline constexpr Rule kAcos{"acos", floating, [](auto x) { return acos(x); },
    Slope{kA, [](auto x, auto) { return -1 / sqrt((1 - x) * (1 + x)); }}};
inline constexpr Rule kAtan{"atan", floating, [](auto x) { return atan(x); },
    Slope{kA, [](auto x, auto) { return 1 / (1 + x * x); }}};

inline constexpr Rule kSinh{"sinh", floating, [](auto x) { return sinh(x); },
    Slope{kA, [](auto x, auto) { return cosh(x); }}};
inline constexpr Rule kCosh{"cosh", floating, [](auto x) { return cosh(x); },
    Slope{kA, [](auto x, auto) { return sinh(x); }}};
inline constexpr Rule kTanh{"tanh", floating, [](auto x) { return tanh(x); },
    Slope{kY, [](auto, auto y) { return 1 - y * y; }}};
inline constexpr Rule kAsinh{"asinh", real, [](auto x) { return asinh(x); },
    Slope{kA, [](auto x, auto) { return 1 / hypot(x, 1.0); }}};
inline constexpr Rule kAcosh{"acosh", floating, [](auto x) { return acosh(x); },
    Slope{kA, [](auto x, auto) { return 1 / (sqrt(x - 1) * sqrt(x + 1)); }}};
inline constexpr Rule kAtanh{"atanh", floating, [](auto x) { return atanh(x); },
    Slope{kA, [](auto x, auto) { return 1 / ((1 - x) * (1 + x)); }}};

inline constexpr Rule kErf{"erf", real, [](auto x) { return erf(x); },
    Slope{kA, [](auto x, auto) { return kTwoOverRootPi * exp(-(x * x)); }}};
inline constexpr Rule kErfc{"erfc", real, [](auto x) { return erfc(x); },
    Slope{kA, [](auto x, auto) { return -kTwoOverRootPi * exp(-(x * x)); }}};
inline constexpr Rule kLgamma{"lgamma", real, [](auto x) { return log_gamma(x); },
    Slope{kA, [](auto x, auto) { return polygamma_of(0.0, x); }}};
inline constexpr Rule kPolygamma{"polygamma", real, [](auto n, auto x) { return polygamma_of(n, x); },
    kFlat,
    Slope{kA | kB, [](auto n, auto x, auto) { return polygamma_of(n + 1, x); }}};

inline constexpr Rule kSigmoid{"sigmoid", real, [](auto x) { return logistic(x); },
    Slope{kY, [](auto, auto y) { return y * (1 - y); }}};
inline constexpr Rule kRelu{"relu", ordered, []<class T>(T x) { return larger(T(0), x); },
    Slope{kY, [](auto, auto y) { return signum(y); }, kGate}};
inline constexpr Rule kSoftplus{"softplus", real,
    []<class T>(T x) { return larger(x, T(0)) + log1p(exp(-abs(x))); },
    Slope{kA, [](auto x, auto) { return logistic(x); }}};
inline constexpr Rule kCrossEntropy{"sigmoid_cross_entropy_with_logits", real,
    []<class T>(T label, T x) {
      return product_unless_zero(at_least(x, T(0)) - label, x) + log1p(exp(-abs(x)));
    },
    Slope{kB, [](auto, auto x, auto) { return -x; }},
    Slope{kA | kB, [](auto label, auto x, auto) { return logistic(x) - label; }}};

inline constexpr Rule kAdd{"add", number, [](auto a, auto b) { return a + b; }, kPlusOne, kPlusOne};
inline constexpr Rule kSub{"sub", number, [](auto a, auto b) { return a - b; }, kPlusOne, kMinusOne};
inline constexpr Rule kMul{"mul", number, [](auto a, auto b) { return a * b; },
    kSecondOperand, kFirstOperand};
inline constexpr Rule kDiv{"div", floating, [](auto a, auto b) { return a / b; },
    Slope{kB, [](auto, auto b, auto) { return 1 / b; }},
    Slope{kB | kY, [](auto, auto b, auto y) { return -y / b; }}};
inline constexpr Rule kMulNoNan{"mul_no_nan", number, [](auto a, auto b) { return product_unless_zero(a, b); },
    kSecondOperand,
    Slope{kA, [](auto a, auto, auto) { return a; }, kGate}};
inline constexpr Rule kPow{"pow", number, [](auto a, auto b) { return pow(a, b); },
    Slope{kA | kB, [](auto a, auto b, auto) { return product_unless_zero(b, pow(a, b - 1)); }},
    Slope{kA | kY, [](auto a, auto, auto y) { return product_unless_zero(y, log(a)); }}};
inline constexpr Rule kMaximum{"maximum", ordered, [](auto a, auto b) { return larger(a, b); },
    Slope{kA | kB, [](auto a, auto b, auto) { return at_least(a, b); }, kGate},
    Slope{kA | kB, [](auto a, auto b, auto) { return 1 - at_least(a, b); }, kGate}};
inline constexpr Rule kMinimum{"minimum", ordered, [](auto a, auto b) { return smaller(a, b); },
    Slope{kA | kB, [](auto a, auto b, auto) { return at_least(b, a); }, kGate},
    Slope{kA | kB, [](auto a, auto b, auto) { return 1 - at_least(b, a); }, kGate}};
inline constexpr Rule kHypot{"hypot", real, [](auto a, auto b) { return hypot(a, b); },
    Slope{kA | kY, [](auto a, auto, auto y) { return product_unless_zero(a, 1 / y); }},
    Slope{kB | kY, [](auto, auto b, auto y) { return product_unless_zero(b, 1 / y); }}};
inline constexpr Rule kAtan2{"atan2", real, [](auto a, auto b) { return atan2(a, b); },
    Slope{kA | kB, [](auto a, auto b, auto) { const auto r = hypot(a, b); return b / r / r; }},
    Slope{kA | kB, [](auto a, auto b, auto) { const auto r = hypot(a, b); return -a / r / r; }}};
// clang-format on

using All = List<kNeg, kAbs, kSign, kFloor, kCeil, kRound, kSquare, kReciprocal, kSqrt, kRsqrt,
                 kExp, kExpm1, kLog, kLog1p, kLog2, kLog10, kSin, kCos, kTan, kAsin, kAcos, kAtan,
                 kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh, kErf, kErfc, kLgamma, kPolygamma,
                 kSigmoid, kRelu, kSoftplus, kCrossEntropy, kAdd, kSub, kMul, kDiv, kMulNoNan, kPow,
                 kMaximum, kMinimum, kHypot, kAtan2>;

/// A rule's row in the table.
template <const auto& R>
inline constexpr std::size_t kRow = All::index_of(R.name);

}  // namespace xtape::kernels::rules
