#pragma once

#include <array>
#include <xtape/detail/op.hpp>
#include <xtape/kernels/rules.hpp>
#include <xtape/tensor.hpp>

// The elementwise rules as data, so that one function can run any of them.
namespace xtape::detail {

struct RuleSlope {
  std::uint8_t reads = 0;
  double (*partial)(double a, double b, double y) = nullptr;
  /// The operand's gradient in ops, from the operands and the result.
  Tensor (*gradient)(const std::array<Tensor, 3>& saved, Tensor g) = nullptr;
};

struct RuleRow {
  BuiltinOp op;
  kernels::rules::Domain domain;
  double (*value)(double a, double b);
  std::array<RuleSlope, 2> slopes;
};

extern const std::array<RuleRow, kernels::rules::All::kSize> kRuleTable;

/// |z| of a complex tensor, as a call of `op`.
Tensor magnitude(const Op& op, const Tensor& z);

}  // namespace xtape::detail
