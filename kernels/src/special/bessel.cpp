#include "wide.hpp"
// It must come first.
#include <boost/math/special_functions/bessel.hpp>

namespace xtape::kernels::special {
namespace {

/// The recurrences take a step for each unit of the order.
constexpr double kHighestOrder = 1e6;

bool is_whole(double order) { return order == std::floor(order); }

/// That of a negative whole order is -1 to that power.
double parity(double order) { return std::fmod(order, 2) == 0 ? 1 : -1; }

/// J and I, which start as (x/2)^order / Γ(order + 1). Only whole orders are real for x < 0.
template <class F>
double of_first_kind(double order, double x, double at_infinity, const F& f) {
  if (!(std::abs(order) <= kHighestOrder) || std::isnan(x) || (x < 0 && !is_whole(order))) {
    return kNotANumber;
  }
  if (x == 0) {
    return order == 0                     ? 1
           : order > 0 || is_whole(order) ? 0
                                          : -parity(std::floor(order)) * kEndless;
  }
  const double value = std::isinf(x) ? at_infinity : narrowed([&] { return f(Wide{std::abs(x)}); });
  return x < 0 ? parity(order) * value : value;
}

template <class F>
double of_second_kind(double order, double x, double at_zero, const F& f) {
  if (!(std::abs(order) <= kHighestOrder) || !(x >= 0)) {
    return kNotANumber;
  }
  return x == 0 ? at_zero : std::isinf(x) ? 0 : narrowed(f);
}

}  // namespace

double bessel_j(double order, double x) {
  return of_first_kind(order, x, 0,
                       [&](Wide z) { return boost::math::cyl_bessel_j(Wide{order}, z, kQuiet); });
}

double bessel_i(double order, double x) {
  // It has overflowed long before, and the series would only be slow.
  const bool overflows = std::abs(x) > std::max(1e4, std::abs(order));
  return of_first_kind(order, x, kEndless, [&](Wide z) {
    const Wide positive = is_whole(order) ? std::abs(order) : order;
    return overflows ? std::numeric_limits<Wide>::infinity()
                     : boost::math::cyl_bessel_i(positive, z, kQuiet);
  });
}

double bessel_y(double order, double x) {
  // Near zero, Y of a negative order is cos(π order) times that of the positive one.
  const double cosine =
      order >= 0 ? 1 : narrowed([&] { return boost::math::cos_pi(Wide{order}, kQuiet); });
  return of_second_kind(order, x, cosine == 0 ? 0 : -cosine * kEndless,
                        [&] { return boost::math::cyl_neumann(Wide{order}, Wide{x}, kQuiet); });
}

double bessel_k(double order, double x) {
  return of_second_kind(order, x, kEndless, [&] {
    return boost::math::cyl_bessel_k(Wide{std::abs(order)}, Wide{x}, kQuiet);
  });
}

}  // namespace xtape::kernels::special
