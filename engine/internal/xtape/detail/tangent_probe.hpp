#pragma once

#include <map>
#include <xtape/detail/primitive.hpp>

namespace xtape::detail {

/// A forward sweep that keeps up with the recording tape, in one arbitrary direction of all that is
/// older than it. It lets an adaptive method see the error of its derivatives.
///
/// Under nested tapes it has a level for each order. A level records its own ops, for the next to
/// sweep. A tangent that is not finite counts as zero, so that it hides no other.
class TangentProbe {
 public:
  /// `pinned` has the given tangent, unless that has another shape.
  TangentProbe(const Tensor& pinned, const Tensor& tangent);

  [[nodiscard]] int orders() const { return static_cast<int>(levels_.size()); }

  /// A derivative of a value that has been recorded, in its shape.
  Tensor tangent_of(const Tensor& x, int order = 1);
  double tangent_of(const Real& x, int order = 1);

  /// Lets go of the arrays that were recorded before the last call of this but one.
  void forget_old_arrays();

 private:
  class Level {
   public:
    Level(bool is_recorded, std::pair<Slot, Tensor> pinned)
        : is_recorded_(is_recorded), pinned_(std::move(pinned)) {}

    void sweep_from(Slot first);
    /// Zero for an entry that a sweep has left out.
    double number(Slot slot);
    Tangent tangent(Slot slot);
    void forget_before(Slot slot);

   private:
    void set(Slot slot, const Tensor& value);
    void push_by_ops(Slot slot, const Entry& entry);
    void push(const Record& record);

    TapeStorage& storage_ = *thread_state.recording;
    Slot first_ = storage_.size();
    bool is_recorded_;
    std::pair<Slot, Tensor> pinned_;
    kernels::PoolVector<double> numbers_;  ///< For each slot from the first.
    std::map<Slot, Tensor> tensors_;       ///< Arrays, and scalars that are tracked in turn.
  };

  void catch_up();

  TapeStorage& storage_ = *thread_state.recording;
  Slot next_ = storage_.size();
  std::vector<Level> levels_;
  std::array<Slot, 2> marks_{};
};

}  // namespace xtape::detail
