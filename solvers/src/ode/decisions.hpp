#pragma once

#include <optional>

#include "stepper.hpp"

// A step can leap over a short pulse, with none of its stages in it. But then the *decisions* of f,
// such as comparisons, `floor` and look-ups, change more than once within the step, and that shows.
namespace xtape::detail {

class DecisionWatch {
 public:
  /// It follows the decisions that depend on the time; and those on the state too, if they are few.
  DecisionWatch(const OdeSystem& system, double t, const Tensor& y);

  /// For a step that has just been tried: a fraction of it at which the decisions are neither those
  /// of its start nor those of its end. It passes over what lasts less than `resolution`.
  std::optional<double> find_pulse(const Stepper& step, double t, double h, double resolution);
  /// Whether the decisions differ between the ends of that step.
  [[nodiscard]] bool have_changed() const { return at_start_.hash != at_end_.hash; }
  void accept() { at_start_ = at_end_; }

 private:
  struct Decisions {
    std::size_t hash = 0;
    Index count = 0;  ///< It is negative if they cannot be followed.
  };

  [[nodiscard]] Decisions decisions_at(double t, const Tensor& y) const;

  const OdeSystem& system_;
  bool follows_state_ = true;
  Decisions at_start_;
  Decisions at_end_;
};

}  // namespace xtape::detail
