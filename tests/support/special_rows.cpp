#include <numbers>

#include "reference.hpp"

// The references are by the standard library, by bisection and by series.
namespace xtape::testing {
namespace {

double normal(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

double inverse_of(double (*rising)(double), double y) {
  double x = 0;
  for (int halvings = 0; halvings < 60; ++halvings) {
    x += std::ldexp(rising(x) < y ? 4 : -4, -halvings);
  }
  return x;
}

/// The sum of the terms that start with 1, and grow by `ratio(k)`.
double series(const std::function<double(double)>& ratio) {
  double term = 1;
  double sum = 1;
  for (int k = 0; k < 300; ++k) {
    sum += term *= ratio(k);
  }
  return sum;
}

double lower_gamma(double a, double x) {
  return std::pow(x, a) * std::exp(-x) / std::tgamma(a + 1) *
         series([=](double k) { return x / (a + 1 + k); });
}

double lower_beta(double a, double b, double x) {
  return std::pow(x, a) * std::pow(1 - x, b) / (a * std::beta(a, b)) *
         series([=](double k) { return x * (a + b + k) / (a + 1 + k); });
}

/// `count` operands of one shape, and a whole number `i`.
auto between(int count, double low, double high) {
  return [=](Random& r) {
    const Shape shape = r.shape();
    Arguments arguments{.x = {}, .i = r.between(0, 4)};
    for (int k = 0; k < count; ++k) {
      arguments.x.push_back(r.values(shape, low, high));
    }
    return arguments;
  };
}

}  // namespace

// Within EACH, `a` and `b` are elements of the first and last operands, and `n` is the number.
#define EACH(...)                                                           \
  NAIVE(build(x[0].shape(), [&, n = static_cast<double>(i)](At at) {        \
    [[maybe_unused]] const auto [a, b] = std::pair(x[0][at], x.back()[at]); \
    static_cast<void>(n);                                                   \
    return __VA_ARGS__;                                                     \
  }))
#define BESSEL(name, standard)                                                            \
  {#name, kElementwise, between(1, 1, 4), CALL(name(0.5 * static_cast<double>(i), x[0])), \
   EACH(std::standard(n / 2, a))}

std::vector<OpRow> special_rows() {
  return {
      {"ndtr", kElementwise | kAnyValues, between(1, -2, 2), CALL(ndtr(x[0])), EACH(normal(a))},
      {"log_ndtr", kElementwise, between(1, -4, 2), CALL(log_ndtr(x[0])),
       EACH(std::log(normal(a)))},
      {"ndtri", kElementwise, between(1, 0.2, 0.8), CALL(ndtri(x[0])), EACH(inverse_of(normal, a))},
      {"erfinv", kElementwise, between(1, -0.7, 0.7), CALL(erfinv(x[0])),
       EACH(inverse_of(std::erf, a))},
      {"erfcx", kElementwise, between(1, -1, 4), CALL(erfcx(x[0])),
       EACH(std::exp(a * a) * std::erfc(a))},
      {"xlogy", kElementwise, between(2, 0.3, 3), CALL(xlogy(x[0], x[1])), EACH(a * std::log(b))},
      {"lbeta", kElementwise, between(2, 0.5, 4), CALL(lbeta(x[0], x[1])),
       EACH(std::log(std::beta(a, b)))},
      {"gammainc", kElementwise, between(1, 0.5, 4),
       CALL(gammainc(static_cast<double>(i) + 1, x[0])), EACH(lower_gamma(n + 1, a))},
      {"gammaincc", kElementwise, between(1, 0.5, 4),
       CALL(gammaincc(static_cast<double>(i) + 1, x[0])), EACH(1 - lower_gamma(n + 1, a))},
      {"betainc", kElementwise, between(1, 0.25, 0.7),
       CALL(betainc(static_cast<double>(i) + 1, 2.5, x[0])), EACH(lower_beta(n + 1, 2.5, a))},
      BESSEL(bessel_j, cyl_bessel_j),
      BESSEL(bessel_y, cyl_neumann),
      BESSEL(bessel_i, cyl_bessel_i),
      BESSEL(bessel_k, cyl_bessel_k),
  };
}

}  // namespace xtape::testing
