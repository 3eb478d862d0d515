#pragma once

#include <array>
#include <span>
#include <utility>
#include <xtape/detail/entry.hpp>
#include <xtape/detail/op.hpp>
#include <xtape/detail/sink.hpp>
#include <xtape/kernels/loops.hpp>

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
  PointwiseClosure(Tensor&& a, Tensor&& b, Tensor&& y)
      : saved{std::move(a), std::move(b), std::move(y)} {}

  /// Bit i of a slope's `reads` stands for `saved[i]`.
  std::array<Tensor, 3> saved;
  const kernels::RuleLoops* loops = nullptr;
  /// For each input, whether its shape is not the result's.
  std::array<bool, 2> broadcast{};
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
