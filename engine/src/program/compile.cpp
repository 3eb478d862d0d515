#include <cstdlib>
#include <xtape/closeness.hpp>
#include <xtape/compile.hpp>
#include <xtape/detail/observer.hpp>
#include <xtape/detail/scope.hpp>
#include <xtape/kernels/fail.hpp>

#include "executable.hpp"
#include "trace.hpp"

namespace xtape::detail {

enum class CompileMode : std::uint8_t { on, check, off };

namespace {

CompileMode mode_from_environment() {
  const char* given = std::getenv("XTAPE_COMPILE");
  const std::string_view word = given != nullptr ? given : "";
  if (word != "check" && word != "off" && word != "on" && !word.empty()) {
    kernels::fail<LookupError>("compile: XTAPE_COMPILE is \"", word,
                               "\", but must be on, check or off");
  }
  return word == "check" ? CompileMode::check : word == "off" ? CompileMode::off : CompileMode::on;
}

/// Whether something on this thread needs to see the ops, or any capture that they use.
bool needs_ops(std::span<const Tensor> arguments) {
  if (thread_state.is_followed || thread_state.paused) {
    return thread_state.is_followed;
  }
  for (const Scope* scope = thread_state.innermost_scope; scope != nullptr;
       scope = scope->outer()) {
    if (scope->storage() != nullptr) {
      return true;
    }
  }
  return std::ranges::any_of(arguments, [](const Tensor& x) { return is_live(handle_of(x).id()); });
}

void require_agreement(const Leaves& replayed, const Leaves& eager) {
  std::string difference = replayed.lengths == eager.lengths ? "" : "in their number";
  for (std::size_t i = 0; i < eager.tensors.size() && difference.empty(); ++i) {
    difference = describe_difference(replayed.tensors[i], eager.tensors[i]);
    difference = difference.empty() ? "" : kernels::text("in result ", i, ", ", difference);
  }
  if (!difference.empty()) {
    kernels::fail<TapeError>("compile: the replay differs from an eager run ", difference,
                             "; pass whatever changes between calls as an argument");
  }
}

}  // namespace

/// Rations traces, so that a function whose guards keep failing spends little time on them.
class TraceBudget {
 public:
  /// Whether only traces that have lately held are worth a try.
  [[nodiscard]] bool is_resting() {
    is_resting_ = is_resting_ && Clock::now() < end_of_rest_;
    return is_resting_;
  }
  void note_replay() { credit_ = std::min(credit_ + 1, kMostCredit); }
  void note_trace(bool follows_failure, Clock::duration spent) {
    constexpr int kRestForEachUnitSpent = 12;
    credit_ = std::max(credit_ - (follows_failure ? 2 * kCostOfTrace : kCostOfTrace), 0);
    is_resting_ = credit_ == 0;
    end_of_rest_ = Clock::now() + (kRestForEachUnitSpent * spent);
  }

 private:
  static constexpr int kCostOfTrace = 32;  ///< In replays.
  static constexpr int kMostCredit = 8 * kCostOfTrace;

  int credit_ = kMostCredit;
  bool is_resting_ = false;
  Clock::time_point end_of_rest_;
};

class TraceCache {
 public:
  Leaves call(const LeafFunction& f, std::span<const Tensor> arguments) {
    if (mode_ == CompileMode::off || needs_ops(arguments)) {
      return run_eagerly(f, arguments);
    }
    Candidates candidates;
    const bool is_resting = find_candidates(arguments, candidates);
    std::optional<Failure> failure;
    for (const std::shared_ptr<Entry>& entry : candidates) {
      if (!entry) {
        break;
      }
      Leaves results;
      Executable::Outcome outcome{};
      try {
        if (!entry->executable) {
          return run_eagerly(f, arguments);
        }
        outcome = entry->executable->run(arguments, results.tensors);
      } catch (const Error&) {
        return run_eagerly(f, arguments);  // The function may catch it, or else it words it best.
      }
      note_outcome(entry, outcome.holds);
      if (outcome.holds) {
        results.lengths = entry->lengths;
        if (mode_ == CompileMode::check) {
          require_agreement(results, f(arguments));
        }
        return results;
      }
      failure = failure.value_or(Failure{outcome.failed_guard, std::nullopt});
    }
    return is_resting ? run_eagerly(f, arguments) : add_trace(f, arguments, failure);
  }

  [[nodiscard]] CompileStats stats() const {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

  [[nodiscard]] std::string last_failed_guard() const {
    const std::scoped_lock lock(mutex_);
    if (!last_failure_) {
      return {};
    }
    if (!last_failure_->guard) {
      return "the shape of a result that depends on data has changed";
    }
    return kernels::text("guard ", *last_failure_->guard,
                         ": a value that the function reads or branches on has changed, at ",
                         last_failure_->site ? last_failure_->site->describe() : "an unknown line");
  }

  [[nodiscard]] std::string program() const {
    const std::scoped_lock lock(mutex_);
    return entries_[0] ? entries_[0]->program->text() : "";
  }

 private:
  static constexpr std::size_t kMostTraces = 8;
  static constexpr int kMostTrust = 8;

  struct Entry {
    std::unique_ptr<Program> program;
    std::unique_ptr<Executable> executable;  ///< Null if the function must run each time.
    kernels::PoolVector<std::size_t> lengths;
    int trust = 1;  ///< It rises when the guards hold, and falls when they fail.
  };
  using Candidates = std::array<std::shared_ptr<Entry>, kMostTraces>;

  struct Failure {
    std::optional<std::size_t> guard;
    std::optional<CallSite> site;
  };

  /// Returns whether no trace may be made now.
  bool find_candidates(std::span<const Tensor> arguments, Candidates& found) {
    const std::scoped_lock lock(mutex_);
    const bool is_resting = budget_.is_resting();
    std::ranges::copy_if(entries_, found.begin(), [&](const std::shared_ptr<Entry>& entry) {
      return entry && (!is_resting || entry->trust > 0) && entry->program->takes(arguments);
    });
    return is_resting;
  }

  void note_outcome(const std::shared_ptr<Entry>& entry, bool holds) {
    const std::scoped_lock lock(mutex_);
    entry->trust = std::clamp(entry->trust + (holds ? 2 : -1), 0, kMostTrust);
    if (holds) {
      ++stats_.replays;
      budget_.note_replay();
      if (auto* const place = std::ranges::find(entries_, entry); place != entries_.end()) {
        std::rotate(entries_.begin(), place, place + 1);
      }
    }
  }

  Leaves run_eagerly(const LeafFunction& f, std::span<const Tensor> arguments) {
    {
      const std::scoped_lock lock(mutex_);
      ++stats_.eager_calls;
    }
    return f(arguments);
  }

  Leaves add_trace(const LeafFunction& f, std::span<const Tensor> arguments,
                   std::optional<Failure> failure) {
    const Clock::time_point start = Clock::now();
    std::vector<Tensor> untracked;
    std::ranges::transform(arguments, std::back_inserter(untracked), detached);
    Trace found = trace(f, untracked, failure ? failure->guard : std::nullopt);
    auto entry = std::make_shared<Entry>();
    entry->executable = found.program->is_replayable ? make_executable(*found.program) : nullptr;
    entry->program = std::move(found.program);
    entry->lengths = found.results.lengths;
    std::ranges::transform(found.results.tensors, found.results.tensors.begin(), detached);

    const std::scoped_lock lock(mutex_);
    ++stats_.traces;
    budget_.note_trace(failure.has_value(), Clock::now() - start);
    std::ranges::rotate(entries_, entries_.end() - 1);
    entries_[0] = std::move(entry);
    if (failure) {
      last_failure_ = Failure{failure->guard, found.site};
    }
    return std::move(found.results);
  }

  CompileMode mode_ = mode_from_environment();
  mutable std::mutex mutex_;
  Candidates entries_;  ///< From the one that was last used.
  TraceBudget budget_;
  CompileStats stats_;
  std::optional<Failure> last_failure_;
};

CompiledBase::CompiledBase() : cache_(std::make_shared<TraceCache>()) {}

Leaves CompiledBase::call(const LeafFunction& f, std::span<const Tensor> arguments) const {
  return cache_->call(f, arguments);
}
CompileStats CompiledBase::stats() const { return cache_->stats(); }
std::string CompiledBase::last_failed_guard() const { return cache_->last_failed_guard(); }
std::string CompiledBase::program() const { return cache_->program(); }

}  // namespace xtape::detail
