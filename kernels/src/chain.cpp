#include <xtape/kernels/chain.hpp>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/loops.hpp>

namespace xtape::kernels {
namespace {

/// The formulas of a rule's value, and of its `SlopeLoop::add` for each operand.
struct RuleFormulas {
  std::size_t row;
  std::vector<Formula> value;
  std::array<std::vector<Formula>, 2> slopes;
};

std::vector<RuleFormulas> formula_table() {
  using enum Link::Kind;
  using namespace rules;
  const auto binary = [](Link::Kind forward, Link::Kind backward) {
    return std::vector<Formula>{{{load, 0}, {forward, 1}}, {{load, 1}, {backward, 0}}};
  };
  // The inputs of a slope's loop are the sum, the factor, and what the slope reads.
  constexpr Term kToSum{add, 0, true};
  const auto added = [&](Link::Kind from_factor, Link::Kind from_slope) {
    return std::vector<Formula>{{{load, 1}, {from_factor, 2}, kToSum},
                                {{load, 2}, {from_slope, 1}, kToSum}};
  };
  const std::vector<Formula> sum{{{load, 1}, kToSum}, {{load, 0}, {add, 1}}};
  const std::vector<Formula> difference = binary(sub, sub_from);
  const std::vector<Formula> product = added(times_slope, times_factor);
  const std::vector<Formula> gated = added(gated_product, gated_product);
  const std::vector<Formula> doubled{{{load, 2}, {twice}, {times_factor, 1}, kToSum}};
  return {{kRow<kNeg>, {{{load, 0}, {neg}}}, {difference}},
          {kRow<kSquare>, {{{load, 0}, {square}}}, {doubled}},
          {kRow<kAdd>, binary(add, add), {sum, sum}},
          {kRow<kSub>, difference, {sum, difference}},
          {kRow<kMul>, binary(mul, mul), {product, product}},
          {kRow<kDiv>, binary(div, div_into), {}},
          {kRow<kExp>, {}, {product}},
          {kRow<kMulNoNan>, binary(times_slope, times_factor), {product, gated}},
          {kRow<kGatedProduct>, binary(gated_product, gated_product), {gated, gated}}};
}

}  // namespace

std::span<const Formula> formulas_of(Loop loop, DType dtype) {
  static const std::vector<RuleFormulas> kTable = formula_table();
  static const Formula kCopy{{Link::Kind::load, 0}};
  if (loop == nullptr || !is_real(dtype)) {
    return {};
  }
  for (const RuleFormulas& known : kTable) {
    const RuleLoops& loops = real_loops(dtype).rules[known.row];
    if (loop == loops.value) {
      return known.value;
    }
    if (loop == loops.slopes[0].add || loop == loops.slopes[1].add) {
      return known.slopes[loop == loops.slopes[0].add ? 0 : 1];
    }
  }
  return {&kCopy, loop == cast_loop(dtype, dtype) ? 1U : 0U};
}

}  // namespace xtape::kernels
