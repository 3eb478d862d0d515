#pragma once

#include <array>
#include <span>
#include <utility>
#include <xtape/detail/entry.hpp>
#include <xtape/detail/op.hpp>
#include <xtape/detail/sink.hpp>
#include <xtape/kernels/map.hpp>

namespace xtape::detail {

/// An op's gradient, with the values that it saved.
class Closure {
 public:
  Closure() = default;
  Closure(const Closure&) = delete;
  Closure& operator=(const Closure&) = delete;
  virtual ~Closure() = default;

  /// `cotangents` has one for each output, and is the closure's to consume.
  virtual void backward(std::span<Tensor> cotangents, Sink& sink) const = 0;
};

/// Holds a lambda that takes either its one cotangent or a span of them.
template <class F>
class LambdaClosure final : public Closure {
 public:
  explicit LambdaClosure(F function) : function_(std::move(function)) {}

  void backward(std::span<Tensor> cotangents, Sink& sink) const override {
    if constexpr (std::invocable<const F&, Tensor, Sink&>) {
      function_(std::move(cotangents[0]), sink);
    } else {
      function_(cotangents, sink);
    }
  }

 private:
  F function_;
};

/// The closure of an elementwise op. On real arrays it also offers its gradient as fused loops,
/// which a sweep that is not being recorded may run instead.
class PointwiseClosure : public Closure {
 public:
  /// The gradient of one input.
  struct Term {
    kernels::Loop add_slope = nullptr;  ///< See `kernels::RuleLoops`.
    std::uint8_t reads = 0;             ///< Bit i is set if the loop reads `saved[i]`.
    bool passes = false;                ///< Whether the slope is 1.
    bool broadcast = false;             ///< Whether the input's shape is not the result's.
  };

  PointwiseClosure(Tensor&& a, Tensor&& b, Tensor&& y)
      : saved{std::move(a), std::move(b), std::move(y)} {}

  std::array<Term, 2> terms;
  std::array<Tensor, 3> saved;
  /// Whether each saved value is a scalar, or contiguous and of the result's shape, which is small.
  bool aligned = false;
};

/// One call of an op. It lies in the arena, as do its inputs' slots and its closure.
struct Record {
  const Op* op;
  Closure* closure;  ///< Null once the sweep has freed it.
  Record* previous;
  std::span<const Slot> inputs;
  Slot first_output;
  Slot output_count;
  bool pointwise;  ///< Whether `closure` is a `PointwiseClosure` with loops.
};

}  // namespace xtape::detail
