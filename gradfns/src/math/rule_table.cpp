#include "rule_table.hpp"

#include <xtape/ops/conversions.hpp>
#include <xtape/ops/creation.hpp>
#include <xtape/ops/elementwise.hpp>
#include <xtape/ops/logic.hpp>

namespace xtape::detail {
namespace {

namespace rules = kernels::rules;

/// A tensor that speaks the rules' vocabulary.
struct Symbol : Tensor {
  explicit Symbol(const Tensor& x) : Tensor(x) {}

  friend Tensor signum(const Symbol& x) { return sign(x); }
  friend Tensor logistic(const Symbol& x) { return sigmoid(x); }
  friend Tensor product_unless_zero(const Symbol& a, const Tensor& b) { return mul_no_nan(a, b); }
  friend Tensor at_least(const Symbol& a, const Symbol& b) { return cast(a >= b, a.dtype()); }
  friend Tensor polygamma_of(const auto& n, const Symbol& x) { return polygamma(n, x); }
};

Tensor times_slope(Tensor g, double slope, bool /*gate*/) {
  if (slope == 0) {
    return zeros_like(g);
  }
  return slope == 1 ? std::move(g) : -std::move(g);
}

Tensor times_slope(Tensor g, const Tensor& slope, bool gate) {
  Tensor factor = is_complex(slope.dtype()) ? conj(slope) : slope;
  return gate ? mul_no_nan(std::move(factor), std::move(g))
              : mul_no_nan(std::move(g), std::move(factor));
}

template <const auto& R, std::size_t Operand>
Tensor gradient(const std::array<Tensor, 3>& saved, Tensor g) {
  return times_slope(
      std::move(g),
      rules::slope_at<R, Operand>(Symbol(saved[0]), Symbol(saved[1]), Symbol(saved[2])),
      rules::slope_of<R, Operand>().gate);
}

template <const auto& R, std::size_t Operand>
constexpr RuleSlope slope_row() {
  if constexpr (Operand < R.kArity) {
    return {.reads = rules::slope_of<R, Operand>().reads,
            .partial = scalar_partial<R, Operand>,
            .gradient = gradient<R, Operand>};
  } else {
    return {};
  }
}

template <const auto&... Rules>
std::array<RuleRow, sizeof...(Rules)> rows_of(rules::List<Rules...> /*table*/) noexcept {
  return {RuleRow{BuiltinOp(Rules.name),
                  Rules.domain,
                  scalar_value<Rules>,
                  {slope_row<Rules, 0>(), slope_row<Rules, 1>()}}...};
}

}  // namespace

XTAPE_INITIALISE_FIRST const std::array<RuleRow, rules::All::kSize> kRuleTable =
    rows_of(rules::All());

}  // namespace xtape::detail
