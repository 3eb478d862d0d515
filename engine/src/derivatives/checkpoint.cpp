#include <algorithm>
#include <cmath>
#include <memory>
#include <xtape/checkpoint.hpp>
#include <xtape/closeness.hpp>
#include <xtape/detail/call.hpp>
#include <xtape/detail/captures.hpp>
#include <xtape/detail/unrecorded.hpp>
#include <xtape/detail/user_closure.hpp>
#include <xtape/tape.hpp>

namespace xtape::detail {
namespace {

using kernels::fail;

constexpr Op kCheckpoint{"checkpoint", Gradient::fallible};
constexpr Op kCollectiveCheckpoint{"checkpoint", Gradient::collective};

/// Runs `f` on constants, so that only the tracked tensors that it captures are noted.
std::vector<Tensor> run_noting_captures(const ListFunction& f, std::span<const Tensor> arguments) {
  const UserCode user_code;
  std::vector<Tensor> outputs = f(arguments);
  for (const Tensor& output : outputs) {
    slot_of(thread_state.recording, output);  // It may be a capture itself.
  }
  return outputs;
}

/// The closure of a checkpoint.
struct Recomputation {
  ListFunction f;
  std::size_t arity;
  std::vector<Tensor> inputs;  ///< The arguments, and then the captures.
  std::vector<Tensor> outputs;

  void operator()(std::span<Tensor> cotangents, Sink& sink) const {
    std::vector<Tensor> gradients = differentiate(cotangents, sink);
    if (thread_state.recording != nullptr) {
      std::vector<Tensor> causes = inputs;
      causes.insert(causes.end(), cotangents.begin(), cotangents.end());
      mark_unrecorded(gradients, causes,
                      "checkpoint: it ran while only one Tape was open, and so has no higher "
                      "derivative; open the inner Tape before it");
    }
    for (std::size_t i = 0, next = 0; i < inputs.size(); ++i) {
      if (sink.wants(i)) {
        sink.add(i, std::move(gradients[next++]));
      }
    }
  }

  /// The gradients of the wanted inputs.
  [[nodiscard]] std::vector<Tensor> differentiate(std::span<const Tensor> cotangents,
                                                  const Sink& sink) const {
    Captures captures;
    const Scope pause(Scope::Kind::pause, &captures);
    Tape tape;
    std::vector<Tensor> aliases = inputs;
    std::vector<Tensor> sources;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      aliases[i] = i < arity ? detached(inputs[i]) : inputs[i];
      if (sink.wants(i)) {
        tape.watch(aliases[i]);
        sources.push_back(aliases[i]);
      }
    }
    captures = {};
    const std::vector<Tensor> again = run_noting_captures(f, std::span(aliases).first(arity));
    verify(again, captures.tensors());
    std::vector<Tensor> targets;
    std::vector<Tensor> weights;
    for (std::size_t i = 0; i < again.size(); ++i) {
      if (is_floating(again[i].dtype())) {
        targets.push_back(again[i]);
        weights.push_back(cotangents[i]);
      }
    }
    return tape.gradient(targets, sources, weights);
  }

  void verify(const std::vector<Tensor>& again, const std::vector<Tensor>& captured) const {
    constexpr const char* kAdvice =
        "; whatever it captures must stay unchanged, and it must not draw fresh random numbers";
    const auto id = [](const Tensor& x) { return handle_of(x).id(); };
    if (again.size() != outputs.size() ||
        !std::ranges::equal(captured, std::span(inputs).subspan(arity), {}, id, id)) {
      fail<TapeError>("the function used other tracked tensors when it was run again", kAdvice);
    }
    for (std::size_t i = 0; i < again.size(); ++i) {
      // A gradient within the function is summed in another order once it is recorded.
      const double rounding =
          kernels::real_part(outputs[i].dtype()) == DType::float32 ? 1e-6 : 1e-14;
      const std::string difference =
          describe_difference(again[i], outputs[i], {.relative = rounding, .absolute = 0});
      if (!difference.empty()) {
        fail<TapeError>("output ", i, " changed when the function was run again (", difference, ')',
                        kAdvice);
      }
    }
  }
};

}  // namespace

std::vector<Tensor> run_checkpoint(ListFunction f, const TensorList& inputs) {
  // Under nested tapes the ops themselves are needed, for the higher derivatives.
  if (thread_state.recording == nullptr || thread_state.recording->open_tapes > 1) {
    return f(inputs);
  }
  std::vector<Tensor> all(inputs.size());
  std::ranges::transform(inputs, all.begin(), detached);
  Captures captures;
  std::vector<Tensor> outputs = [&] {
    const Scope pause(Scope::Kind::pause, &captures);
    return run_noting_captures(f, all);
  }();
  all.assign(inputs.begin(), inputs.end());
  all.insert(all.end(), captures.tensors().begin(), captures.tensors().end());

  Call call(captures.has_collective() ? kCollectiveCheckpoint : kCheckpoint, all);
  Recomputation closure{.f = std::move(f), .arity = inputs.size(), .inputs = {}, .outputs = {}};
  for (const Tensor& input : all) {
    closure.inputs.push_back(call.save(input));
  }
  for (Tensor& output : outputs) {
    call.output(output);
    closure.outputs.push_back(call.save(output));
  }
  call.record(std::move(closure));
  return outputs;
}

std::vector<Tensor> run_checkpointed_loop(Index steps, std::vector<Tensor> state,
                                          StepFunction step) {
  if (steps < 0) {
    fail<ShapeError>("checkpointed_loop: steps is ", steps, ", but must not be negative");
  }
  const auto shared = std::make_shared<StepFunction>(std::move(step));
  const auto length = static_cast<Index>(std::ceil(std::sqrt(steps)));
  for (Index first = 0; first < steps; first += length) {
    const auto segment = [shared, first,
                          last = std::min(first + length, steps)](std::span<const Tensor> start) {
      std::vector<Tensor> current(start.begin(), start.end());
      for (Index i = first; i < last; ++i) {
        current = (*shared)(std::move(current), i);
        if (current.size() != start.size()) {
          fail<ShapeError>("checkpointed_loop: step ", i, " turned ", start.size(),
                           " tensors into ", current.size());
        }
      }
      return current;
    };
    state = run_checkpoint(segment, state);
  }
  return state;
}

}  // namespace xtape::detail
