#pragma once

#include <optional>
#include <xtape/detail/tracer.hpp>

// A replay runs none of the code that notes ties. So a trace computes, in ops, how near its tests
// for ties have come to one. One guard on that number then covers them all.
namespace xtape::detail {

/// Which elements are tied.
Tensor tied_elements(const TieTest& test);

/// A number that is zero at a tie. Unless `is_exact`, it may also be zero where an operand is.
Tensor gap_to_tie(const TieTest& test, bool is_exact);

/// The least of some gaps. It passes over NaN, which is no tie.
class LeastGap {
 public:
  void narrow(Tensor gap);
  /// Nothing if there have been no gaps.
  std::optional<Tensor> take() { return std::exchange(least_, std::nullopt); }

 private:
  std::optional<Tensor> least_;
};

}  // namespace xtape::detail
