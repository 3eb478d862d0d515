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
  /// The same for several arguments. If `caller` is given, it refuses in that name an `f` that
  /// gives
  /// other results when it is called again.
  ClosedFunction(const ListFunction& f, std::span<const Tensor> x, const char* caller = nullptr);

  /// Hands over the tracked values that it depends on, in the order in which it takes them.
  std::vector<Tensor> take_captures() { return std::exchange(captures_, {}); }

  /// Whether it stands for `f` at every other point of the same shape too.
  [[nodiscard]] bool holds_everywhere() const { return holds_everywhere_; }

  /// Whether the run that was traced met a tie.
  [[nodiscard]] bool has_ties() const { return has_ties_; }

  /// Takes the program of an earlier function that differs only in constants, which become further
  /// captures. Returns what tells such programs apart.
  const void* share_program();

  /// Throws TapeError if `f` would have branched otherwise.
  Tensor operator()(const Tensor& x, std::span<const Tensor> captured) const;
  /// The arguments, and then the captures.
  [[nodiscard]] std::vector<Tensor> call(std::span<const Tensor> all) const;

 private:
  std::shared_ptr<const Program> program_;
  std::vector<Tensor> captures_;
  bool holds_everywhere_;
  bool has_ties_ = false;
};

}  // namespace xtape::detail
