#pragma once

#include <xtape/detail/leaves.hpp>
#include <xtape/detail/observer.hpp>

#include "../program/program.hpp"

// A trace stands for a function only if the results depend on the arguments alone. A global, a
// pointer, a counter or a random generator cannot be seen at compile time, so the function is run
// again on the same arguments.
namespace xtape::detail {

class UnrepeatableError : public TapeError {
 public:
  using TapeError::TapeError;
};

/// How the results differ by more than rounding, in words; or nothing.
std::string describe_change(std::span<const Tensor> now, std::span<const Tensor> before);

/// For a caller that lets one trace, which gave `traced`, stand for many calls. Throws
/// UnrepeatableError if further calls of `f` on the same arguments give other results.
void require_repeatable(const char* caller, const LeafFunction& f,
                        std::span<const Tensor> arguments, std::span<const Tensor> traced,
                        const Program& program);

/// When a compiled function is run again: at calls 2, 4, 8 and so on, and later as often as 2% of
/// its time allows.
class RecheckSchedule {
 public:
  /// Counts a call. Returns the number of rounds of checks that have fallen due so far.
  std::size_t count_call() {
    if (++calls_ >= next_) {
      ++rounds_;
      last_ = calls_;
      next_ = 2 * calls_;
    }
    return rounds_;
  }

  void note_costs(Clock::duration check, Clock::duration replay) {
    constexpr int kInverseShare = 50;
    const auto calls =
        static_cast<std::size_t>(kInverseShare * check / std::max(replay, Clock::duration(1)));
    next_ = last_ + std::clamp<std::size_t>(calls, 1, last_);
  }

 private:
  std::size_t calls_ = 0;
  std::size_t last_ = 1;
  std::size_t next_ = 2;
  std::size_t rounds_ = 0;
};

}  // namespace xtape::detail
