#include <ranges>
#include <xtape/detail/captures.hpp>
#include <xtape/detail/ids.hpp>
#include <xtape/detail/scope.hpp>
#include <xtape/detail/session.hpp>
#include <xtape/kernels/fail.hpp>

namespace xtape::detail {
namespace {

constexpr std::size_t kChunkBytes = Session::kChunkEntries * sizeof(Entry);

bool is_of_this_thread(Tag id) {
  for (const Scope* scope = thread_state.innermost_scope; scope != nullptr;
       scope = scope->outer()) {
    if (scope->session() != nullptr && scope->session()->holds(id)) {
      return true;
    }
  }
  return false;
}

[[noreturn]] void fail_foreign(const Tensor& x) {
  kernels::fail<TapeError>(
      "a tensor of shape ", x.shape(),
      " is tracked by another thread's open tape; share stop_gradient() of it");
}

}  // namespace

Session::Session() {
  grow();
  try {
    base = open_lane();
  } catch (...) {
    kernels::free_block(chunks_[0], kChunkBytes);
    throw;
  }
  append_flat(0, 0, 0, 0, 0);
}

Session::~Session() {
  close_lane(id_of(size()));
  for (Record* record = last_record_; closures_ > 0; record = record->previous) {
    if (record->closure != nullptr) {
      free_closure(*record);
    }
  }
  // The pool hands out last what it got first, so the next tape fills them in the same order.
  for (Entry* chunk : std::views::reverse(chunks_)) {
    kernels::free_block(chunk, kChunkBytes);
  }
}

void Session::grow() {
  if (size() >= Entry::kElement - kChunkEntries) {
    kernels::fail<TapeError>("the tape is full: it holds at most 2^29 values; use checkpoints");
  }
  if (chunks_.size() == chunks_.capacity()) {
    chunks_.reserve(std::max<std::size_t>(8, 2 * chunks_.size()));
  }
  kernels::require_memory(bytes());
  cursor = static_cast<Entry*>(kernels::allocate_block(kChunkBytes));
  limit = cursor + kChunkEntries;
  chunks_.push_back(cursor);
}

const Index* Session::store_extents(const Shape& shape) {
  auto* extents = arena.allocate<Index>(shape.size());
  std::ranges::copy(shape, extents);
  return extents;
}

void Session::watch_tracked(const Tensor& x) {
  if (detail::slot_of(this, x) == 0) {
    imports_.emplace(handle_of(x).id(), TapeEnd::slot_of(append_leaf(x)));
  }
}

Slot Session::imported(Tag id) const {
  const auto found = imports_.find(id);
  return found == imports_.end() ? 0 : found->second;
}

void Session::note_special(const Op& op, Slot slot) {
  first_fallible_ = std::min(first_fallible_, slot);
  if (op.gradient == Gradient::collective) {
    collectives_.push_back(slot);
  }
}

Slot slot_of_stranger(const Session* session, const Tensor& x) {
  const Tag id = handle_of(x).id();
  if (!is_live(id) || (session == nullptr && thread_state.paused)) {
    return 0;
  }
  if (!is_of_this_thread(id)) {
    fail_foreign(x);
  }
  if (thread_state.captures != nullptr) {
    thread_state.captures->note(x);
  }
  return session == nullptr ? 0 : session->imported(id);
}

}  // namespace xtape::detail
