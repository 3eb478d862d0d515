#pragma once

#include <memory>
#include <xtape/derivatives.hpp>

namespace xtape::detail {

class Program;

/// A user's function near one point, with the tracked values that it captures made arguments. It
/// can be differentiated there, to any order, after the function and its captures are gone.
class ClosedFunction {
 public:
  /// Runs `f` once, on the recording tape.
  ClosedFunction(const Function& f, const Tensor& x);

  /// Hands over the tracked values that it depends on, in the order in which it takes them.
  std::vector<Tensor> take_captures() { return std::exchange(captures_, {}); }

  /// Whether it stands for `f` at every other point of the same shape too.
  [[nodiscard]] bool holds_everywhere() const { return holds_everywhere_; }

  /// Throws TapeError if `f` would have branched otherwise.
  Tensor operator()(const Tensor& x, std::span<const Tensor> captured) const;

 private:
  std::shared_ptr<const Program> program_;
  std::vector<Tensor> captures_;
  bool holds_everywhere_;
};

}  // namespace xtape::detail
