#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <xtape/checkpoint.hpp>
#include <xtape/closeness.hpp>
#include <xtape/detail/captures.hpp>
#include <xtape/detail/linearisation.hpp>
#include <xtape/detail/mode.hpp>
#include <xtape/detail/tie_judgement.hpp>
#include <xtape/detail/unrecorded.hpp>
#include <xtape/detail/user_op.hpp>

#include "../escapes.hpp"
#include "overrides.hpp"

// A checkpoint runs its function on a tape of its own, which shows what it captures, and then drops
// that tape. The caller's tape gets one record, whose rules run the function again and sweep it.
namespace xtape::detail {
namespace {

using kernels::fail;

/// One run of a checkpoint's function, on a tape of its own that follows the tracked arguments and
/// whatever tracked values the function captures.
class Run {
 public:
  Run(const ListFunction& f, std::span<const Tensor> given, std::span<const Slot> slots)
      : arguments(given.size()) {
    linear.storage().captures = &captures;
    for (std::size_t i = 0; i < given.size(); ++i) {
      arguments[i] = detached(given[i]);
      if (slots[i] != 0) {
        linear.tape().watch(arguments[i]);
      }
    }
    const UserCode user_code;
    outputs = f(arguments);
    for (const Tensor& output : outputs) {
      slot_of(&linear.storage(), output);  // It may be a capture itself.
    }
  }

  Captures captures;
  Scope pause{Scope::Kind::pause, &captures};
  Linearisation linear;
  std::vector<Tensor> arguments;
  std::vector<Tensor> outputs;
};

/// Its own inputs are the function's arguments, and then its captures.
struct Checkpoint : Attached {
  static constexpr unsigned kReads = kAllInputs | kOutputs;

  struct Definition {
    ListFunction f;
    std::size_t argument_count;
    std::vector<Override> overrides;
    TieMode tie_mode;
    bool accepts_asymmetry;
    const TapeStorage* storage;
  };
  std::shared_ptr<const Definition> definition;

  void vjp(const Call& call, std::span<Tensor> g, Sink& sink) const {
    const auto is_wanted = [&](std::size_t i) { return sink.wants(i); };
    std::vector<Tensor> gradients = rerun(call, is_wanted, g, [&](Linearisation& linear) {
      std::vector<Tensor> weights;
      std::ranges::copy_if(g, std::back_inserter(weights), is_floating, &Tensor::dtype);
      std::erase_if(linear.targets, [](const Tensor& y) { return !is_floating(y.dtype()); });
      return linear.tape().gradient(linear.targets, linear.sources, weights);
    });
    for (std::size_t i = 0, next = 0; i < arity; ++i) {
      if (sink.wants(i)) {
        sink.add(i, std::move(gradients[next++]));
      }
    }
  }

  [[nodiscard]] std::vector<Tensor> jvp(const Call& call, Tangents t) const {
    std::vector<Tensor> given;
    for (const Tangent& tangent : t) {
      if (tangent) {
        given.push_back(*tangent);
      }
    }
    return rerun(
        call, [&](std::size_t i) { return t[i].has_value(); }, given,
        [&](Linearisation& linear) {
          return linear.push_forward(
              1, [&](Index) { return std::vector<Tangent>(given.begin(), given.end()); });
        });
  }

  /// Runs the function again, with the chosen inputs as sources, and returns what `sweep` finds.
  template <class IsSource, class Sweep>
  [[nodiscard]] std::vector<Tensor> rerun(const Call& call, const IsSource& is_source,
                                          std::span<const Tensor> given, const Sweep& sweep) const {
    const std::size_t count = definition->argument_count;
    std::vector<Tensor> found = [&] {
      std::optional<RestoredOverrides> overrides;
      if (!definition->overrides.empty() || thread_state.is_observed()) {
        overrides.emplace(definition->overrides);
      }
      const Setting ties(thread_state.tie_mode, definition->tie_mode);
      const Setting asymmetry(thread_state.accepts_asymmetry, definition->accepts_asymmetry);
      Run run(definition->f, call.inputs().first(count), call.record().inputs);
      overrides.reset();
      verify(call, run);
      for (std::size_t i = 0; i < arity; ++i) {
        if (is_source(i)) {
          run.linear.sources.push_back(i < count ? run.arguments[i]
                                                 : run.captures.tensors()[i - count]);
        }
      }
      run.linear.targets = run.outputs;
      const NoGrad pause;
      return sweep(run.linear);
    }();
    if (thread_state.recording != nullptr) {
      std::vector<Tensor> causes(call.inputs().begin(), call.inputs().end());
      causes.insert(causes.end(), given.begin(), given.end());
      mark_unrecorded(found, causes,
                      "checkpoint: it ran while only one Tape was open, and so has no higher "
                      "derivative; open the inner Tape before it");
    }
    return found;
  }

  /// The id that a value had before any inner tape's `watch` gave it another.
  [[nodiscard]] Tag first_id(const Tensor& x) const {
    const TapeStorage& storage = *definition->storage;
    Tag id = handle_of(x).id();
    while (!storage.aliases.empty() && storage.holds(id) &&
           storage.aliased_by(storage.slot_of(id)) != 0) {
      id = storage.id_of(storage.aliased_by(storage.slot_of(id)));
    }
    return id;
  }

  void verify(const Call& call, const Run& again) const {
    constexpr const char* kAdvice =
        "; whatever it captures must stay unchanged, and it must not draw fresh random numbers";
    const auto id = [this](const Tensor& x) { return first_id(x); };
    if (again.outputs.size() != call.output_count() ||
        !std::ranges::equal(again.captures.tensors(),
                            call.inputs().first(arity).subspan(definition->argument_count), {}, id,
                            id)) {
      fail<TapeError>("the function used other tracked tensors when it was run again", kAdvice);
    }
    for (std::size_t i = 0; i < again.outputs.size(); ++i) {
      const double rounding =
          kernels::real_part(call.output(i).dtype()) == DType::float32 ? 1e-6 : 1e-14;
      const std::string difference = describe_difference(again.outputs[i], call.output(i),
                                                         {.relative = rounding, .absolute = 0});
      if (!difference.empty()) {
        fail<TapeError>("output ", i, " changed when the function was run again (", difference, ')',
                        kAdvice);
      }
    }
  }
};

/// Otherwise nothing is recorded, or the ops themselves are needed: for higher derivatives, or for
/// a pattern.
bool can_drop_ops() { return mode().orders == 1 && !thread_state.recording->needs_every_op; }

/// What one checkpoint has cost.
struct Cost {
  std::size_t kept_bytes = 0;     ///< On the caller's tape.
  std::size_t dropped_bytes = 0;  ///< On its own tape.
  std::size_t captures = 0;
};

std::vector<Tensor> record_checkpoint(ListFunction f, const TensorList& inputs, Cost& cost) {
  TapeStorage* storage = thread_state.recording;
  const std::size_t bytes_before = storage->bytes();
  std::vector<Tensor> all(inputs.begin(), inputs.end());
  std::vector<Slot> slots(all.size());
  std::ranges::transform(all, slots.begin(), [&](const Tensor& x) { return slot_of(storage, x); });
  std::vector<Tensor> outputs;
  TapeStorage::DroppedRanges dropped;
  Escapes escapes;
  TieVerdict ties;
  bool has_collective = false;
  {
    Run run(f, inputs, slots);
    TapeStorage& own = run.linear.storage();
    outputs = std::move(run.outputs);
    escapes = Escapes(own, outputs);
    ties = judge_ties(own, outputs);
    all.insert(all.end(), run.captures.tensors().begin(), run.captures.tensors().end());
    has_collective = run.captures.has_collective();
    dropped = own.take_id_ranges();
    cost.dropped_bytes = own.peak_bytes();
    cost.captures = run.captures.tensors().size();
  }
  adopt_verdict(ties, all);
  const Slot first_output = storage->size();
  Checkpoint checkpoint;
  checkpoint.definition = std::make_shared<Checkpoint::Definition>(
      Checkpoint::Definition{std::move(f), inputs.size(), current_overrides(),
                             thread_state.tie_mode, thread_state.accepts_asymmetry, storage});
  outputs = attach({"checkpoint", has_collective ? SweepPolicy::collective : SweepPolicy::fallible},
                   std::move(checkpoint), all, outputs);
  storage->adopt(std::move(dropped), storage->last_record(first_output));
  storage->calls_again = true;
  escapes.refuse_dependent(outputs);
  cost.kept_bytes = storage->bytes() - bytes_before;
  return outputs;
}

/// How many of `steps` to run in one checkpoint, after one of `length` steps has had this cost.
/// n / L states and the tape of L steps are least for L = √(n state / step). But a tape that fits
/// in the cache costs nothing to speak of; and each stretch imports its captures afresh, which
/// takes as long as a dozen entries for each, so it should have far more entries than that.
Index best_length(Index steps, Index length, const Cost& cost) {
  constexpr std::size_t kCachedBytes = 16'000'000;
  constexpr std::size_t kBytesForEachCapture = 256 * sizeof(Entry);
  const auto count = static_cast<double>(steps);
  const double step_bytes = static_cast<double>(cost.dropped_bytes) / static_cast<double>(length);
  const std::size_t least_bytes = std::max(kCachedBytes, cost.captures * kBytesForEachCapture);
  const double best = std::max(std::sqrt(count * static_cast<double>(cost.kept_bytes) / step_bytes),
                               static_cast<double>(least_bytes) / step_bytes);
  return static_cast<Index>(std::clamp(best, 1.0, std::ceil(std::sqrt(count))));
}

}  // namespace

std::vector<Tensor> run_checkpoint(ListFunction f, const TensorList& inputs) {
  if (!can_drop_ops()) {
    return f(inputs);
  }
  if (mode().is_traced) {
    std::optional<std::vector<Tensor>> outputs =
        thread_state.innermost_tracer->checkpoint(f, inputs);
    return outputs ? *std::move(outputs) : f(inputs);
  }
  Cost unused;
  return record_checkpoint(std::move(f), inputs, unused);
}

void require_same_leaves(Index step, std::size_t count, const Form& form, const Leaves& next) {
  if (next.tensors.size() != count) {
    fail<ShapeError>("checkpointed_loop: step ", step, " turned ", count, " tensors into ",
                     next.tensors.size());
  }
  if (next.form != form) {
    fail<ShapeError>("checkpointed_loop: step ", step,
                     " changed the keys of a map in the state, or the lengths of its vectors");
  }
}

std::vector<Tensor> run_checkpointed_loop(Index steps, std::vector<Tensor> state,
                                          StepsFunction run_steps) {
  if (steps < 0) {
    fail<ShapeError>("checkpointed_loop: steps is ", steps, ", but must not be negative");
  }
  const auto shared = std::make_shared<StepsFunction>(std::move(run_steps));
  // Each stretch shows how long the next should be.
  const bool measures = can_drop_ops() && !mode().is_traced;
  Index length = measures ? 1 : static_cast<Index>(std::ceil(std::sqrt(steps)));
  for (Index first = 0, last = 0; first < steps; first = last) {
    last = std::min(first + length, steps);
    const auto stretch = [shared, first, last](std::span<const Tensor> start) {
      return (*shared)({start.begin(), start.end()}, first, last);
    };
    if (!measures) {
      state = run_checkpoint(stretch, state);
      continue;
    }
    Cost cost;
    state = record_checkpoint(stretch, state, cost);
    length = best_length(steps, last - first, cost);
  }
  return state;
}

}  // namespace xtape::detail
