#include <algorithm>
#include <xtape/detail/scope.hpp>
#include <xtape/detail/tape_storage.hpp>
#include <xtape/detail/ties.hpp>
#include <xtape/detail/tracer.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/real.hpp>

namespace xtape::detail {
namespace {

/// Calls `visit` with each tape that differentiates what runs now. A checkpoint's own tape stands
/// for those behind its pause.
template <class Visit>
void each_differentiating_tape(const Visit& visit) {
  bool is_of_checkpoint = false;
  for (Scope* scope = thread_state.innermost_scope; scope != nullptr; scope = scope->outer()) {
    if (scope->kind() == Scope::Kind::pause && !std::exchange(is_of_checkpoint, false)) {
      return;
    }
    if (scope->storage() != nullptr) {
      is_of_checkpoint = scope->storage()->captures != nullptr;
      visit(*scope);
    }
  }
}

bool is_differentiated(Tag id) {
  id &= ~RealParts::kShared;
  bool is_held = false;
  bool imports = false;
  each_differentiating_tape([&](const Scope& tape) {
    is_held = is_held || tape.storage()->holds(id);
    imports = tape.storage()->captures != nullptr;
  });
  return is_held || (imports && thread_state.loan != nullptr && holder_of(id) != nullptr);
}

bool lies_within(const Scope& scope, const TieWatch& watch) {
  for (const Scope* around = watch.outer_scope; around != nullptr; around = around->outer()) {
    if (around == &scope) {
      return false;
    }
  }
  return true;
}

void add_tie(const void* caller, const CallSite* site) {
  TieWatch* const watch = thread_state.tie_watch;
  each_differentiating_tape([&](Scope& tape) {
    if (watch == nullptr || lies_within(tape, *watch)) {
      tape.ties = tape.ties ? std::move(tape.ties) : std::make_unique<Ties>();
      tape.ties->add(caller, site);
    }
  });
  if (watch != nullptr) {
    watch->ties.add(caller, site);
  }
}

/// Whether the two are tied may differ from one replay, or one example, to the next.
void tell_tracers(const Compared& a, const Compared& b, std::array<bool, 2> is_tracked) {
  const auto traced = [](const Compared& x) {
    return x.tensor != nullptr
               ? *x.tensor
               : Tensor(handle_of_real({.value = x.value, .factor = x.factor, .id = x.id}));
  };
  tell_tracers_of_comparison(traced(a), traced(b), is_tracked, nullptr);
}

}  // namespace

void Ties::add(const void* caller, const CallSite* site) {
  constexpr std::size_t kMostPlaces = 8;
  if (sites_.size() < kMostPlaces && std::ranges::count(callers_, caller) == 0) {
    callers_.push_back(caller);
    sites_.push_back(site != nullptr ? *site : CallSite());
  }
}

void Ties::report() const {
  for (std::size_t i = 0; i < sites_.size(); ++i) {
    add_tie(callers_[i], &sites_[i]);
  }
}

void Ties::add(const Ties& others) {
  for (std::size_t i = 0; i < others.sites_.size(); ++i) {
    add(others.callers_[i], &others.sites_[i]);
  }
}

std::vector<std::string> Ties::describe() const {
  std::vector<std::string> lines;
  for (const std::string& line : CallSite::describe(sites_)) {
    lines.insert(lines.end(), std::ranges::count(lines, line) == 0 ? 1 : 0, line);
  }
  return lines;
}

TieWatch::TieWatch() = default;

void note_comparison(const Compared& a, const Compared& b, const void* caller) {
  const bool is_itself =
      (a.id | RealParts::kShared) == (b.id | RealParts::kShared) && a.factor == b.factor;
  // xtape's own ops are right at their ties.
  if (thread_state.recording == nullptr || kernels::running_op != nullptr || is_itself) {
    return;
  }
  const std::array is_tracked{is_differentiated(a.id), is_differentiated(b.id)};
  if (!is_tracked[0] && !is_tracked[1]) {
    return;
  }
  if (a.value == b.value || (is_tracked[0] && a.value == 0) || (is_tracked[1] && b.value == 0)) {
    add_tie(caller, nullptr);
  }
  if (thread_state.is_tracing()) {
    tell_tracers(a, b, is_tracked);
  }
}

[[gnu::noinline]] void note_compared(double a, double a_factor, Tag a_id, double b, double b_factor,
                                     Tag b_id) {
  note_comparison({a, a_factor, a_id}, {b, b_factor, b_id}, __builtin_return_address(0));
}

void note_tie(const CallSite& site) { add_tie(&site, &site); }

}  // namespace xtape::detail
