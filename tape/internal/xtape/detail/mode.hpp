#pragma once

#include <xtape/detail/tape_storage.hpp>

namespace xtape::detail {

/// What will be made of the ops that run now. It is all that an op or a solver needs to know of the
/// tapes and tracers around it.
struct Mode {
  /// How many times they may be differentiated.
  int orders;
  /// Whether they go into a program, which will run on other values.
  bool is_traced;

  /// Whether a rule must be made of ops, since its first derivatives at this point are not enough.
  [[nodiscard]] bool needs_rules_in_ops() const { return orders > 1 || is_traced; }
};

inline Mode mode() {
  return {thread_state.recording != nullptr ? thread_state.recording->depth : 0,
          thread_state.is_tracing()};
}

}  // namespace xtape::detail
