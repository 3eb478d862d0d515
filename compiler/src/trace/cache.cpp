#include <cstdlib>
#include <xtape/closeness.hpp>
#include <xtape/compile.hpp>
#include <xtape/detail/observer.hpp>
#include <xtape/detail/scope.hpp>
#include <xtape/kernels/fail.hpp>

#include "../arrays/executable.hpp"
#include "budget.hpp"
#include "trace.hpp"

namespace xtape::detail {

enum class CompileMode : std::uint8_t { on, check, off };

namespace {

CompileMode mode_from_environment() {
  const char* given = std::getenv("XTAPE_COMPILE");
  const std::string_view word = given != nullptr ? given : "";
  if (word != "check" && word != "off" && word != "on" && word != "interpret" && !word.empty()) {
    kernels::fail<LookupError>("compile: XTAPE_COMPILE is \"", word,
                               "\", but must be on, check or off, or else interpret");
  }
  return word == "check" ? CompileMode::check : word == "off" ? CompileMode::off : CompileMode::on;
}

/// What needs to see the ops, or any capture that they use; or null.
const char* what_needs_ops(std::span<const Tensor> arguments) {
  if (thread_state.is_followed) {
    return thread_state.is_tracing()
               ? "it was called within a trace, such as that of compile or vmap, which takes its "
                 "ops"
               : "a tool, such as a Profiler or DetectAnomaly, must see each op";
  }
  for (const Tensor& x : arguments) {
    if (const Tag id = handle_of(x).id(); may_be_traced(id)) {
      note_use(id);
    }
  }
  if (thread_state.paused) {
    return nullptr;
  }
  for (const Scope* scope = thread_state.innermost_scope; scope != nullptr;
       scope = scope->outer()) {
    if (scope->storage() != nullptr) {
      return "a Tape is recording, and may track what the function captures; compile the gradient";
    }
  }
  return std::ranges::any_of(arguments, [](const Tensor& x) { return is_live(handle_of(x).id()); })
             ? "an argument is tracked by a Tape"
             : nullptr;
}

std::string describe_arguments(const Program& program, std::span<const Tensor> given) {
  if (given.size() != program.arguments.size()) {
    return kernels::text("there are ", given.size(), " arguments, but the last trace has ",
                         program.arguments.size());
  }
  std::size_t i = 0;
  while (i + 1 < given.size() && program.type(program.arguments[i]).describes(given[i])) {
    ++i;
  }
  const ValueType& traced = program.type(program.arguments[i]);
  return kernels::text("argument ", i, " has dtype ", given[i].dtype(), " and shape ",
                       given[i].shape(), ", but the last trace has ", traced.dtype, " and ",
                       traced.shape);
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

class TraceCache {
 public:
  Leaves call(const LeafFunction& f, std::span<const Tensor> arguments) {
    if (const char* cause =
            mode_ == CompileMode::off ? "XTAPE_COMPILE is off" : what_needs_ops(arguments)) {
      return run_eagerly(f, arguments, cause);
    }
    Candidates candidates;
    const bool is_resting = find_candidates(arguments, candidates);
    const Entry* failed = nullptr;
    for (const std::shared_ptr<Entry>& entry : candidates) {
      if (!entry) {
        break;
      }
      if (!entry->executable) {
        return run_eagerly(f, arguments, "the function cannot be replayed: ", entry->obstacle);
      }
      Leaves results;
      bool holds = false;
      try {
        holds = entry->executable->run(arguments, results.tensors);
      } catch (const Error& error) {
        // The function may catch it, or else it words it best.
        return run_eagerly(f, arguments, "an op of the replay threw an error: ",
                           std::make_shared<Explanation>(Explanation{error.what(), std::nullopt}));
      }
      note_outcome(entry, holds);
      if (holds) {
        results.lengths = entry->lengths;
        if (mode_ == CompileMode::check) {
          require_agreement(results, f(arguments));
        }
        return results;
      }
      failed = failed != nullptr ? failed : entry.get();
    }
    return is_resting ? run_resting(f, arguments) : add_trace(f, arguments, failed);
  }

  [[nodiscard]] CompileStats stats() const {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

  [[nodiscard]] std::string last_failed_guard() const {
    const std::scoped_lock lock(mutex_);
    return last_failure_ ? last_failure_->text() : "";
  }

  [[nodiscard]] std::string why_eager() const {
    const std::scoped_lock lock(mutex_);
    return eager_cause_ + (eager_detail_ ? eager_detail_->text() : "");
  }

  [[nodiscard]] std::string program() const {
    const std::scoped_lock lock(mutex_);
    return entries_[0] && entries_[0]->executable ? to_text(*entries_[0]->program) : "";
  }

 private:
  static constexpr std::size_t kMostTraces = 8;
  static constexpr int kMostTrust = 8;
  using Detail = std::shared_ptr<const Explanation>;

  struct Entry {
    std::unique_ptr<Program> program;  ///< Only its arguments, if there is an obstacle.
    std::unique_ptr<Executable> executable;
    Detail obstacle;  ///< Why there is none.
    kernels::PoolVector<std::size_t> lengths;
    std::vector<std::size_t> course;
    int trust = 1;  ///< It rises when the guards hold, and falls when they fail.
  };
  using Candidates = std::array<std::shared_ptr<Entry>, kMostTraces>;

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

  Leaves run_eagerly(const LeafFunction& f, std::span<const Tensor> arguments, const char* cause,
                     Detail detail = nullptr) {
    {
      const std::scoped_lock lock(mutex_);
      ++stats_.eager_calls;
      eager_cause_ = cause;
      eager_detail_ = std::move(detail);
    }
    return f(arguments);
  }

  Leaves run_resting(const LeafFunction& f, std::span<const Tensor> arguments) {
    std::unique_lock lock(mutex_);
    Detail last = last_failure_;
    lock.unlock();
    return run_eagerly(f, arguments, "new traces have not paid of late; the last was because ",
                       std::move(last));
  }

  static std::shared_ptr<Entry> entry_for(Trace& found, std::span<const Tensor> arguments) {
    auto entry = std::make_shared<Entry>();
    entry->executable = found.program ? optimise(*found.program) : nullptr;
    if (entry->executable) {
      entry->program = std::move(found.program);
      entry->lengths = found.results.lengths;
      entry->course = std::move(found.course);
      return entry;
    }
    entry->obstacle = std::make_shared<Explanation>(found.obstacle.value_or(
        Explanation{kernels::text("a value has more than ", Executable::kMostElements,
                                  " elements, or the small ones take more than 4 GiB"),
                    std::nullopt}));
    entry->program = std::make_unique<Program>();
    for (const Tensor& x : arguments) {
      entry->program->arguments.push_back(entry->program->add_variable(x));
    }
    return entry;
  }

  Leaves add_trace(const LeafFunction& f, std::span<const Tensor> arguments, const Entry* failed) {
    const Clock::time_point start = Clock::now();
    std::vector<Tensor> untracked;
    std::ranges::transform(arguments, std::back_inserter(untracked), detached);
    Trace found =
        trace(f, untracked,
              failed != nullptr ? TraceOptions{.earlier_course = failed->course} : TraceOptions());
    std::shared_ptr<Entry> entry = entry_for(found, arguments);
    std::ranges::transform(found.results.tensors, found.results.tensors.begin(), detached);

    const std::scoped_lock lock(mutex_);
    ++stats_.traces;
    budget_.note_trace(failed != nullptr, Clock::now() - start);
    if (failed != nullptr) {
      last_failure_ = std::make_shared<Explanation>(found.departure.value_or(Explanation{
          "a derivative that the function reads differs in its rounding", std::nullopt}));
    } else if (entries_[0] && !entries_[0]->program->takes(arguments)) {
      last_failure_ = std::make_shared<Explanation>(
          Explanation{describe_arguments(*entries_[0]->program, arguments), CallSite()});
    }
    if (!found.is_obstacle_lasting) {
      last_failure_ = entry->obstacle;
    } else {
      std::ranges::rotate(entries_, entries_.end() - 1);
      entries_[0] = std::move(entry);
    }
    return std::move(found.results);
  }

  CompileMode mode_ = mode_from_environment();
  mutable std::mutex mutex_;
  Candidates entries_;  ///< From the one that was last used.
  TraceBudget budget_;
  CompileStats stats_;
  Detail last_failure_;
  const char* eager_cause_ = "";
  Detail eager_detail_;
};

CompiledBase::CompiledBase() : cache_(std::make_shared<TraceCache>()) {}

Leaves CompiledBase::call(const LeafFunction& f, std::span<const Tensor> arguments) const {
  return cache_->call(f, arguments);
}
CompileStats CompiledBase::stats() const { return cache_->stats(); }
std::string CompiledBase::last_failed_guard() const { return cache_->last_failed_guard(); }
std::string CompiledBase::why_eager() const { return cache_->why_eager(); }
std::string CompiledBase::program() const { return cache_->program(); }

}  // namespace xtape::detail
