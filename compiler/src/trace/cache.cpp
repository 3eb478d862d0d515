#include <cstdlib>
#include <xtape/closeness.hpp>
#include <xtape/compile.hpp>
#include <xtape/detail/observer.hpp>
#include <xtape/detail/pure_calls.hpp>
#include <xtape/detail/scope.hpp>
#include <xtape/kernels/fail.hpp>

#include "../arrays/executable.hpp"
#include "../backends/c/names.hpp"
#include "../backends/c/source.hpp"
#include "../program/passes.hpp"
#include "../subprograms/pure.hpp"
#include "budget.hpp"
#include "repeatability.hpp"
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
      return "a Tape is recording, and may track what the function captures; compile the gradient, "
             "or if it captures nothing tracked, compile it as xtape::pure";
    }
  }
  return std::ranges::any_of(arguments, [](const Tensor& x) { return is_live(handle_of(x).id()); })
             ? "an argument is tracked by a Tape; compile the function as xtape::pure"
             : nullptr;
}

/// The same for a pure function, whose program can show its ops to all but these.
const char* what_needs_function() {
  bool is_needed = false;
  each_observer([&](const Observer& observer) {
    is_needed = is_needed || observer.needs_inputs() || !observer.overrides().empty();
  });
  return is_needed ? "a tool, such as DetectAnomaly or a GradientOverride, must see each op"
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
  std::string difference = replayed.form == eager.form ? "" : "in their number";
  for (std::size_t i = 0; i < eager.tensors.size() && difference.empty(); ++i) {
    difference = describe_difference(replayed.tensors[i], eager.tensors[i]);
    difference = difference.empty() ? "" : kernels::text("in result ", i, ", ", difference);
  }
  if (!difference.empty()) {
    kernels::fail<TapeError>("compile: the replay differs from an eager run ", difference,
                             "; pass whatever changes between calls as an argument");
  }
}

/// Where to note the arguments and the results of a pure function's call, if anyone asks.
constinit thread_local std::vector<Tensor>* last_pure_call = nullptr;

}  // namespace

bool is_pure_call(const Function& f, const Tensor& x) {
  std::vector<Tensor> call;
  const Setting noting(last_pure_call, &call);
  const Tensor y = f(x);
  // A result may have been taken apart into `Real`s, and so is known only by its bits.
  return call.size() == 2 && have_same_bits(call[0], x) && have_same_bits(call[1], y);
}

class TraceCache {
 public:
  explicit TraceCache(CompiledBase::Kind kind)
      : is_pure_(kind != CompiledBase::Kind::plain),
        is_checked_(kind != CompiledBase::Kind::pure_and_unchecked) {}

  Leaves call(const LeafFunction& f, std::span<const Tensor> arguments, const Form& form) {
    if (const char* cause = mode_ == CompileMode::off ? "XTAPE_COMPILE is off"
                            : is_pure_                ? what_needs_function()
                                                      : what_needs_ops(arguments)) {
      return run_eagerly(f, arguments, cause);
    }
    Candidates candidates;
    const auto [is_resting, round] = find_candidates(arguments, form, candidates);
    const Entry* failed = nullptr;
    for (const std::shared_ptr<Entry>& entry : candidates) {
      if (!entry) {
        break;
      }
      if (entry->checked_round != round && is_checked_ && !entry->obstacle &&
          !thread_state.is_followed) [[unlikely]] {
        recheck(*entry, f, round);
      }
      if (std::optional<Leaves> results = try_entry(entry, f, arguments, true)) {
        return *std::move(results);
      }
      failed = failed != nullptr ? failed : entry.get();
    }
    return is_resting ? run_resting(f, arguments) : add_trace(f, arguments, form, failed, round);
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
    const Entry* last = entries_[0].get();
    return last == nullptr || last->obstacle
               ? ""
               : to_text(last->pure ? last->pure->body().optimised() : *last->program);
  }

  [[nodiscard]] std::string c_source(std::string_view name) const {
    const kernels::OpName op("c_source");
    if (!c::is_free_name(name)) {
      kernels::fail<Error>("the name \"", name,
                           "\" is no C identifier, or is one that C has taken");
    }
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const Entry> last = entries_[0];
    lock.unlock();
    if (last == nullptr || last->obstacle) {
      kernels::fail<TapeError>(
          "there is no trace",
          last != nullptr ? ", as the function cannot be replayed: " + last->obstacle->text()
                          : " yet; call the function once, while no Tape is recording");
    }
    if (last->guards_rounded_number) {
      kernels::fail<TapeError>(
          "the function reads a computed number by item() or value(), so its trace holds only for "
          "that very "
          "number, which C may round otherwise; keep the number as a Tensor or a Real");
    }
    return last->pure ? c::source(last->pure->body().optimised(), last->pure->result_count(), name)
                      : c::source(*last->program, last->program->results.size(), name);
  }

  [[nodiscard]] bool is_pure() const { return is_pure_; }

 private:
  static constexpr std::size_t kMostTraces = 8;
  static constexpr int kMostTrust = 8;
  using Detail = std::shared_ptr<const Explanation>;

  struct Entry {
    std::unique_ptr<Program> program;  ///< Only its arguments, unless it has the executable.
    std::unique_ptr<Executable> executable;
    std::shared_ptr<const PureProgram> pure;  ///< In place of that.
    Detail obstacle;                          ///< Why there is neither.
    Form arguments;
    Form results;
    std::vector<std::size_t> course;
    bool guards_rounded_number = false;
    int trust = 1;  ///< It rises when the guards hold, and falls when they fail.

    /// What the trace has tested for.
    TieMode tie_mode = TieMode::usual;
    bool accepts_asymmetry = thread_state.accepts_asymmetry;

    /// The traced call, by which to tell whether the function has changed.
    std::vector<Tensor> traced_arguments;
    std::vector<Tensor> traced_results;
    std::vector<Tensor> eager_results;  ///< Of the same call. They may differ in their rounding.
    std::atomic<std::size_t> checked_round = 0;

    bool replay(std::span<const Tensor> given, kernels::PoolVector<Tensor>& found) const {
      return pure ? pure->run(given, found) : executable->run(given, found);
    }
  };
  using Candidates = std::array<std::shared_ptr<Entry>, kMostTraces>;

  /// Nothing if a guard fails.
  std::optional<Leaves> try_entry(const std::shared_ptr<Entry>& entry, const LeafFunction& f,
                                  std::span<const Tensor> arguments, bool is_replay) {
    if (entry->obstacle) {
      return run_eagerly(f, arguments, "the function cannot be replayed: ", entry->obstacle);
    }
    if (entry->pure && entry->pure->body().traced().has_rules_of_one_run &&
        (thread_state.recording != nullptr || thread_state.is_tracing())) {
      return run_eagerly(f, arguments,
                         "a gradient within it may hold values of one call, as that of a root "
                         "does; make a custom_gradient outside the function");
    }
    Leaves results;
    bool holds = false;
    try {
      holds = entry->replay(arguments, results.tensors);
    } catch (const Error& error) {
      // The function may catch it, or else it words it best.
      return run_eagerly(f, arguments, "an op of the replay threw an error: ",
                         std::make_shared<Explanation>(Explanation{error.what(), std::nullopt}));
    }
    if (is_replay) {
      note_outcome(entry, holds);
    }
    if (!holds) {
      return std::nullopt;
    }
    results.form = entry->results;
    if (mode_ == CompileMode::check && !thread_state.is_tracing()) {
      require_agreement(results, is_pure_ ? run_pure(f, arguments) : f(arguments));
    }
    return results;
  }

  [[nodiscard]] TieMode wanted_tie_mode() const {
    return is_pure_ ? tie_mode_for_pure_call() : thread_state.tie_mode;
  }

  /// Returns whether no trace may be made now, and the round of checks that is due.
  std::pair<bool, std::size_t> find_candidates(std::span<const Tensor> arguments, const Form& form,
                                               Candidates& found) {
    const TieMode tie_mode = wanted_tie_mode();
    const std::scoped_lock lock(mutex_);
    const bool is_resting = budget_.is_resting();
    std::ranges::copy_if(entries_, found.begin(), [&](const std::shared_ptr<Entry>& entry) {
      return entry && (!is_resting || entry->trust > 0) && entry->tie_mode >= tie_mode &&
             (!entry->accepts_asymmetry || thread_state.accepts_asymmetry) &&
             entry->program->takes(arguments) && entry->arguments == form;
    });
    return {is_resting, rechecks_.count_call()};
  }

  /// Runs the function on the traced arguments again. If its results have changed, this drops all
  /// traces, and throws.
  void recheck(Entry& entry, const LeafFunction& f, std::size_t round) {
    std::unique_lock lock(mutex_);
    const std::vector<Tensor> expected = entry.eager_results;
    lock.unlock();
    entry.checked_round = round;
    const std::span<const Tensor> arguments = entry.traced_arguments;
    const Setting ties(thread_state.tie_mode, std::min(entry.tie_mode, TieMode::usual));
    const Setting asymmetry(thread_state.accepts_asymmetry, entry.accepts_asymmetry);
    const Clock::time_point start = Clock::now();
    std::vector<Tensor> eager;
    try {
      eager = (is_pure_ ? run_pure(f, arguments) : f(arguments)).take_list();
    } catch (const TapeError&) {
      eager.clear();  // A trace allows more, such as a value that escapes a checkpoint. It decides
                      // below.
    }
    std::ranges::transform(eager, eager.begin(), detached);
    std::string change = describe_change(eager, expected);
    const Clock::time_point middle = Clock::now();
    kernels::PoolVector<Tensor> replayed;
    const bool holds = entry.replay(arguments, replayed);
    const Clock::time_point end = Clock::now();
    // An external function may have changed, which a replay follows; or a trace rounds otherwise.
    if (!change.empty() &&
        ((holds && describe_change(eager, replayed).empty()) ||
         describe_change(trace_of(f, arguments, {}).results.tensors, entry.traced_results)
             .empty())) {
      change.clear();
    }
    lock.lock();
    entry.eager_results = eager.empty() ? expected : std::move(eager);
    rechecks_.note_costs(middle - start, end - middle);
    if (!change.empty()) {
      entries_ = {};
      kernels::fail<TapeError>(
          "compile: the function no longer gives the results that it gave when it was traced (",
          change,
          "), so replays since its last check may be stale. It reads something that has changed, "
          "such as a global, or draws random numbers; pass whatever changes as an argument");
    }
  }

  [[nodiscard]] Trace trace_of(const LeafFunction& f, std::span<const Tensor> arguments,
                               std::span<const std::size_t> course) const {
    if (is_pure_) {
      return trace_pure(f, arguments, course);
    }
    std::vector<Tensor> untracked;
    std::ranges::transform(arguments, std::back_inserter(untracked), detached);
    return trace(f, untracked, {.earlier_course = course});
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

  [[nodiscard]] std::shared_ptr<Entry> entry_for(Trace& found,
                                                 std::span<const Tensor> arguments) const {
    auto entry = std::make_shared<Entry>();
    entry->results = found.results.form;
    entry->course = std::move(found.course);
    entry->guards_rounded_number = found.program && guards_rounded_number(*found.program);
    entry->executable = found.program && !is_pure_ ? optimise(*found.program) : nullptr;
    if (entry->executable) {
      entry->program = std::move(found.program);
      return entry;
    }
    entry->pure = found.program && is_pure_
                      ? std::make_shared<PureProgram>(std::move(found.program), found.has_tie_gap)
                      : nullptr;
    if (!entry->pure || !entry->pure->body().can_run()) {
      entry->pure = nullptr;
      entry->obstacle = std::make_shared<Explanation>(found.obstacle.value_or(
          Explanation{kernels::text("a value has more than ", Executable::kMostElements,
                                    " elements, or the small ones take more than 4 GiB"),
                      std::nullopt}));
    }
    entry->program = std::make_unique<Program>();
    for (const Tensor& x : arguments) {
      entry->program->arguments.push_back(entry->program->add_variable(x));
    }
    return entry;
  }

  Leaves add_trace(const LeafFunction& f, std::span<const Tensor> arguments, const Form& form,
                   const Entry* failed, std::size_t round) {
    const Clock::time_point start = Clock::now();
    const std::span<const std::size_t> course =
        failed != nullptr ? failed->course : std::span<const std::size_t>();
    Trace found = trace_of(f, arguments, course);
    const std::shared_ptr<Entry> entry = entry_for(found, arguments);
    entry->arguments = form;
    std::ranges::transform(found.results.tensors, found.results.tensors.begin(), detached);
    const TieMode tie_mode = wanted_tie_mode();
    entry->tie_mode =
        tie_mode == TieMode::usual && !found.has_untested_kink ? TieMode::with_kinks : tie_mode;
    entry->checked_round = round;
    if (is_checked_ && !entry->obstacle) {
      std::ranges::transform(arguments, std::back_inserter(entry->traced_arguments), peek);
      std::ranges::transform(found.results.tensors, std::back_inserter(entry->traced_results),
                             peek);
      entry->eager_results = entry->traced_results;
    }
    keep(entry, found, arguments, failed, Clock::now() - start);
    if (!is_pure_) {
      return std::move(found.results);
    }
    // The caller's tapes have seen nothing yet.
    std::optional<Leaves> results = try_entry(entry, f, arguments, false);
    return results
               ? *std::move(results)
               : run_eagerly(f, arguments,
                             "a value that it reads differs in its rounding when it is replayed");
  }

  void keep(const std::shared_ptr<Entry>& entry, const Trace& found,
            std::span<const Tensor> arguments, const Entry* failed, Clock::duration spent) {
    const std::scoped_lock lock(mutex_);
    ++stats_.traces;
    budget_.note_trace(failed != nullptr, spent);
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
      entries_[0] = entry;
    }
  }

  bool is_pure_;
  bool is_checked_;
  CompileMode mode_ = mode_from_environment();
  mutable std::mutex mutex_;
  Candidates entries_;  ///< From the one that was last used.
  TraceBudget budget_;
  RecheckSchedule rechecks_;
  CompileStats stats_;
  Detail last_failure_;
  const char* eager_cause_ = "";
  Detail eager_detail_;
};

CompiledBase::CompiledBase(Kind kind) : cache_(std::make_shared<TraceCache>(kind)) {}

Leaves CompiledBase::call(const LeafFunction& f, std::span<const Tensor> arguments,
                          const Form& form) const {
  Leaves results = cache_->call(f, arguments, form);
  if (last_pure_call != nullptr && cache_->is_pure()) [[unlikely]] {
    last_pure_call->assign(arguments.begin(), arguments.end());
    last_pure_call->insert(last_pure_call->end(), results.tensors.begin(), results.tensors.end());
  }
  return results;
}
std::string CompiledBase::c_source(std::string_view name) const { return cache_->c_source(name); }
CompileStats CompiledBase::stats() const { return cache_->stats(); }
std::string CompiledBase::last_failed_guard() const { return cache_->last_failed_guard(); }
std::string CompiledBase::why_eager() const { return cache_->why_eager(); }
std::string CompiledBase::program() const { return cache_->program(); }

}  // namespace xtape::detail
