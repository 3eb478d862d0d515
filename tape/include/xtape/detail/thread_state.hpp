#pragma once

#include <xtape/detail/entry.hpp>

namespace xtape::detail {

class Captures;
class Observer;
class Scope;
class Session;

/// Has no room, and so is never written.
extern constinit TapeEnd closed_end;

/// What the open scopes of one thread amount to. `refresh_thread_state` derives it from them.
struct ThreadState {
  /// Where scalar ops append flat entries, or `closed_end` if they may not.
  TapeEnd* flat = &closed_end;
  /// `kKindBits` while there are observers, which sends every op down the general path.
  Tag detour = 0;
  Session* recording = nullptr;
  Captures* captures = nullptr;
  /// Whether the user has asked for nothing to be recorded.
  bool paused = false;
  /// Set whenever the elements of a tracked tensor are read by code that is not an op.
  bool left_tape = false;

  Scope* innermost_scope = nullptr;
  Observer* innermost_observer = nullptr;
};

extern constinit thread_local ThreadState thread_state;

void refresh_thread_state();

}  // namespace xtape::detail
