#include <cstdio>
#include <cstdlib>
#include <xtape/detail/observer.hpp>
#include <xtape/detail/scope.hpp>
#include <xtape/detail/tape_storage.hpp>
#include <xtape/detail/ties.hpp>
#include <xtape/detail/tracer.hpp>

namespace xtape::detail {
namespace {

/// The scope's own thread may be recording, or gone: nothing can be done safely, nor thrown.
[[noreturn]] void abort_on_wrong_thread() {
  std::fputs("xtape: a scope such as a Tape was destroyed on another thread than its own\n",
             stderr);
  std::abort();
}

}  // namespace

constinit TapeEnd closed_end{.base = kZoneSpan - (Tag{1} << 32U)};  // No tape has these ids.
constinit thread_local ThreadState thread_state;

void refresh_thread_state() {
  ThreadState& state = thread_state;
  TapeStorage* recording = nullptr;
  const Scope* scope = state.innermost_scope;
  for (; scope != nullptr && scope->kind() != Scope::Kind::pause; scope = scope->outer()) {
    recording = recording != nullptr ? recording : scope->storage();
  }
  state.recording = recording;
  state.captures = scope != nullptr ? scope->captures() : nullptr;
  state.paused = scope != nullptr && recording == nullptr && state.captures == nullptr;
  state.is_followed = state.is_observed() || state.is_tracing();
  state.follows_scalars =
      state.is_observed() || (state.is_tracing() && !state.innermost_tracer->takes_scalars());
  // Under nested tapes a scalar op must also keep its values, which the library's own code does.
  const bool flat = recording != nullptr && recording->depth == 1 && !state.is_followed;
  state.flat = flat ? recording : &closed_end;
}

Scope::Scope(Kind kind, Captures* captures) : kind_(kind), captures_(captures) {
  if (kind == Kind::tape) {
    const Scope* open = outer_;
    while (open != nullptr && open->storage_ == nullptr) {
      open = open->outer_;
    }
    thread_->has_unrecorded_use &= open != nullptr;
    storage_ = thread_->recording != nullptr ? thread_->recording : new TapeStorage;
    ++storage_->open_tapes;
    ++storage_->depth;
  }
  thread_->innermost_scope = this;
  refresh_thread_state();
}

Scope::~Scope() {
  if (!is_on_this_thread()) {
    abort_on_wrong_thread();
  }
  Scope** link = &thread_->innermost_scope;
  for (; *link != this; link = &(*link)->outer_) {
    if (kind_ == Kind::tape || kind_ == Kind::pause) {
      (*link)->retire(Kind::orphaned);
    }
  }
  retire(Kind::spent);
  *link = outer_;
  refresh_thread_state();
}

bool Scope::is_enclosed() const {
  for (const Scope* scope = outer_; scope != nullptr; scope = scope->outer_) {
    if (scope->storage_ == storage_) {
      return true;
    }
  }
  return false;
}

void Scope::retire(Kind kind) noexcept {
  if (kind_ != Kind::tape) {
    return;
  }
  kind_ = kind;
  TapeStorage* storage = std::exchange(storage_, nullptr);
  --storage->open_tapes;
  --storage->depth;
  refresh_thread_state();
  if (storage->open_tapes > 0) {
    return;
  }
  for (const Scope* scope = outer_; scope != nullptr; scope = scope->outer_) {
    if (scope->storage_ != nullptr) {
      scope->storage_->count_inner_peak(storage->peak_bytes());
      break;
    }
  }
  delete storage;
}

std::unique_ptr<TapeStorage> Scope::take_storage() {
  std::unique_ptr<TapeStorage> storage(storage_);
  ++storage->open_tapes;
  retire(Kind::spent);
  return storage;
}

Observer::Observer() noexcept : outer_(std::exchange(thread_state.innermost_observer, this)) {
  refresh_thread_state();
}

Observer::~Observer() {
  Observer** link = &thread_state.innermost_observer;
  while (*link != nullptr && *link != this) {
    link = &(*link)->outer_;
  }
  if (*link == nullptr) {
    abort_on_wrong_thread();
  }
  *link = outer_;
  refresh_thread_state();
}

}  // namespace xtape::detail
