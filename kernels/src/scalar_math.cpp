#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <utility>
#include <xtape/kernels/scalar_math.hpp>

namespace xtape::kernels::rules {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int kMaxOrder = 100;

/// The Bernoulli numbers B₂, B₄, ... B₁₆.
constexpr std::array kBernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

/// For x > 0: the recurrence up to a large argument, and there the asymptotic series.
double polygamma_of_positive(int n, double x) {
  double sum = 0;
  while (x < 12 + (2 * n)) {
    sum += std::pow(x, -n - 1);
    x += 1;
  }
  const double power = std::pow(x, -n);
  sum += (n == 0 ? -std::log(x) : power / n) + (power / (2 * x));
  double factor = power * (n + 1) / (2 * x * x);
  for (int twice = 2; const double bernoulli : kBernoulli) {
    sum += bernoulli * factor;
    factor *= (twice + n) * (twice + n + 1) / ((twice + 1) * (twice + 2) * x * x);
    twice += 2;
  }
  return (n % 2 == 0 ? -sum : sum) * std::tgamma(n + 1);
}

/// The nth derivative of π cot(πx), which is a polynomial in the cotangent.
double cotangent_derivative(int n, double x) {
  std::array<double, kMaxOrder + 3> coefficients{0, 1};
  for (int order = 1; order <= n; ++order) {
    double below = 0;
    for (int k = 0; k <= order + 1; ++k) {
      const double next = -(((k - 1) * below) + ((k + 1) * coefficients[k + 1]));
      below = std::exchange(coefficients[k], next);
    }
  }
  const double fraction = x - std::round(x);
  const double cotangent = std::abs(fraction) == 0.5 ? 0 : 1 / std::tan(kPi * fraction);
  double value = 0;
  for (int k = n + 1; k >= 0; --k) {
    value = (value * cotangent) + coefficients[k];
  }
  return value * std::pow(kPi, n + 1);
}

}  // namespace

double polygamma_of(double n, double x) {
  if (std::isnan(n) || n < 0 || n > kMaxOrder || std::isnan(x)) {
    return kNan;
  }
  const int order = static_cast<int>(n);
  if (x > 0) {
    return polygamma_of_positive(order, x);
  }
  if (x == std::floor(x)) {
    return order % 2 == 0 ? kNan : kInfinity;
  }
  const double reflected = polygamma_of_positive(order, 1 - x);
  return (order % 2 == 0 ? reflected : -reflected) - cotangent_derivative(order, x);
}

std::complex<double> pow(std::complex<double> base, std::complex<double> exponent) {
  return exponent == 0.0 ? 1.0 : std::pow(base, exponent);
}

WideInteger pow(WideInteger base, WideInteger exponent) {
  if (exponent < 0 && base != 1 && base != -1) {
    return 0;
  }
  std::uint64_t result = 1;
  auto square = static_cast<std::uint64_t>(base);
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1U) {
    result *= (bits & 1U) != 0 ? square : 1;
    square *= square;
  }
  return static_cast<std::int64_t>(result);
}

}  // namespace xtape::kernels::rules
