#pragma once

#include <map>
#include <xtape/detail/primitive.hpp>

namespace xtape::detail {

/// A forward sweep that keeps up with the recording tape, in one arbitrary direction of all that is
/// older than it. It lets an adaptive method see the error of its derivatives.
class TangentProbe {
 public:
  /// `pinned` has the given tangent, unless that has another shape.
  TangentProbe(const Tensor& pinned, const Tensor& tangent);

  /// The tangent of a value that has been recorded, in its shape.
  Tensor tangent_of(const Tensor& x);
  double tangent_of(const Real& x);

  /// Lets go of the arrays that were recorded before the last call of this but one.
  void forget_old_arrays();

 private:
  void catch_up();
  double number(Slot slot);
  Tangent tangent(Slot slot);
  void set(Slot slot, const Tensor& value);
  void pass(const Record& record);

  TapeStorage& storage_ = *thread_state.recording;
  Slot first_ = storage_.size();
  std::pair<Slot, Tensor> pinned_;
  kernels::PoolVector<double> numbers_;  ///< For each slot from the first.
  std::map<Slot, Tensor> arrays_;
  std::array<Slot, 2> marks_{};
};

}  // namespace xtape::detail
