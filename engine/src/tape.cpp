#include <xtape/detail/unrecorded.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/tape.hpp>

#include "sweep/sweep.hpp"

namespace xtape {
namespace {

using detail::Scope;
using detail::thread_state;
using kernels::fail;

void check_targets(std::span<const Tensor> targets, std::span<const Tensor> cotangents) {
  if (!cotangents.empty() && cotangents.size() != targets.size()) {
    fail<ShapeError>("there are ", cotangents.size(), " cotangents for ", targets.size(),
                     " targets");
  }
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (!is_floating(targets[i].dtype())) {
      fail<TypeError>("target ", i, " is ", targets[i].dtype(), ", which has no gradient");
    }
    if (cotangents.empty()) {
      continue;
    }
    if (cotangents[i].shape() != targets[i].shape()) {
      fail<ShapeError>("cotangent ", i, " has shape ", cotangents[i].shape(),
                       ", but its target has ", targets[i].shape());
    }
    if (is_complex(cotangents[i].dtype()) && !is_complex(targets[i].dtype())) {
      fail<TypeError>("cotangent ", i, " is ", cotangents[i].dtype(), ", but its target is ",
                      targets[i].dtype());
    }
  }
}

}  // namespace

Tape::Tape(TapeOptions options) : options_(options), first_slot_(scope_.session()->size()) {}

detail::Session& Tape::session(const char* caller) const {
  if (!scope_.is_on_this_thread()) [[unlikely]] {
    throw TapeError(kernels::text(caller, ": this Tape belongs to another thread"));
  }
  if (scope_.kind() != Scope::Kind::tape) [[unlikely]] {
    throw TapeError(kernels::text(
        caller, scope_.kind() == Scope::Kind::spent
                    ? ": this Tape is spent; open it as Tape(xtape::persistent) to sweep it again"
                    : ": scopes were closed out of order: this Tape has outlived one around it"));
  }
  return *scope_.session();
}

void Tape::watch_all(std::span<const Tensor> tensors) {
  detail::Session& tape = session("watch");
  const kernels::OpName name("watch");
  for (const Tensor& x : tensors) {
    if (!is_floating(x.dtype())) {
      fail<TypeError>("a tensor of ", x.dtype(), " has no gradient; write 3.0 for 3, or cast it");
    }
    tape.watch(x);
  }
}

std::vector<Tensor> Tape::gradient(const TensorList& targets, const TensorList& sources,
                                   const TensorList& cotangents) {
  std::vector<Tensor> results(sources.begin(), sources.end());
  sweep(targets, cotangents, results);
  return results;
}

void Tape::sweep(std::span<const Tensor> targets, std::span<const Tensor> cotangents,
                 std::span<Tensor> sources) {
  detail::Session& tape = session("gradient");
  const kernels::OpName name("gradient");
  check_targets(targets, cotangents);
  const detail::Plan plan(tape, targets, sources, first_slot_);
  const bool is_last = !options_.persistent && tape.open_tapes == 1;
  const bool recorded = scope_.is_enclosed() && thread_state.recording == &tape;
  const detail::SweepRequest request{.session = tape,
                                     .plan = plan,
                                     .targets = targets,
                                     .cotangents = cotangents,
                                     .sources = sources,
                                     .require_connected = options_.require_connected,
                                     .is_last = is_last && !options_.require_connected};
  (recorded ? detail::sweep_recorded : detail::sweep_in_place)(request);
  if (!options_.persistent) {
    final_stats_ = stats();
    scope_.retire(Scope::Kind::spent);
  }
  if (!recorded && thread_state.recording != nullptr) {
    std::vector<Tensor> causes(targets.begin(), targets.end());
    causes.insert(causes.end(), cotangents.begin(), cotangents.end());
    detail::mark_unrecorded(
        sources, causes,
        "gradient: a target depends on a gradient whose sweep was not recorded; "
        "for higher derivatives, open a Tape around the one that is swept first");
  }
}

TapeStats Tape::stats() const {
  if (scope_.is_on_this_thread() && scope_.kind() == Scope::Kind::spent) {
    return final_stats_;
  }
  const detail::Session& tape = session("stats");
  return {.records = tape.op_count(), .bytes = tape.bytes(), .peak_bytes = tape.peak_bytes()};
}

}  // namespace xtape
