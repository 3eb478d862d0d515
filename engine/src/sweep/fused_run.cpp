#include <map>
#include <xtape/detail/value.hpp>

#include "block_program.hpp"
#include "pointwise.hpp"

namespace xtape::detail {
namespace {

using kernels::Array;
using Place = BlockProgram::Place;

/// A longer run would hold many blocks at once, and free its saved values late.
constexpr Slot kLongestRun = 64;

/// Whether the record in `slot` works on flat arrays like `model`, and otherwise only on scalars.
bool joins_run(Slot slot, const kernels::Node& model, const Session& session, const Plan& plan) {
  const Entry& entry = session.entry(slot);
  const Record* record = entry.record();
  if (record == nullptr || !record->pointwise || record->closure == nullptr ||
      entry.dtype() != model.dtype || !entry.has_shape(model.shape)) {
    return false;
  }
  const PointwiseClosure& closure = pointwise_closure(*record);
  for (std::size_t i = 0; const Slot input : record->inputs) {
    if (closure.broadcast[i++] && plan.wants(input) && !session.entry(input).is_real_scalar()) {
      return false;
    }
  }
  return std::ranges::all_of(closure.saved,
                             [&](const Tensor& x) { return source_of(x).is_flat(model.size); });
}

/// Translates the records of a run into a block program.
class Run {
 public:
  Run(Slot bottom, const kernels::Node& model, const Plan& plan, Adjoints& adjoints)
      : bottom_(bottom),
        dtype_(model.dtype),
        shape_(model.shape),
        plan_(plan),
        adjoints_(adjoints),
        program_(model.dtype, model.size) {}

  void add(const Record& record) {
    if (!places_.contains(record.first_output) && !adjoints_.is_reached(record.first_output)) {
      return;
    }
    const Place cotangent = current(record.first_output);
    const PointwiseClosure& closure = pointwise_closure(record);
    for (std::size_t i = 0; i < record.inputs.size(); ++i) {
      const Slot slot = record.inputs[i];
      if (!plan_.wants(slot)) {
        continue;
      }
      const kernels::SlopeLoop& slope = closure.loops->slopes[i];
      const bool broadcast = closure.broadcast[i];
      std::vector<Place> inputs{broadcast ? kZero : current(slot), cotangent};
      each_read(closure, slope, [&](kernels::Source saved) { inputs.push_back(Place::of(saved)); });
      const Place out = broadcast ? program_.claim_scratch() : target(slot);
      program_.add_loop(slope.add, out, std::move(inputs));
      if (broadcast) {
        sums_.emplace_back(slot, program_.add_sums(out));
        program_.release(out);
      }
    }
    program_.release(cotangent);
  }

  void execute() {
    program_.run();
    for (auto& [slot, sums] : sums_) {
      adjoints_.add(slot, std::move(sums));
    }
  }

 private:
  static constexpr Place kZero{.data = &kZeroElement};

  /// Whether the slot's adjoint is needed only within the run.
  [[nodiscard]] bool is_internal(Slot slot) const { return slot >= bottom_ && !plan_.keeps(slot); }

  /// Where the slot's adjoint so far can be read.
  Place current(Slot slot) {
    if (const auto found = places_.find(slot); found != places_.end()) {
      return found->second;
    }
    if (!adjoints_.is_reached(slot)) {
      return kZero;
    }
    if (adjoints_.node(slot).layout == kernels::Layout::strided) {
      adjoints_.own(slot);
    }
    const Place place = Place::of(adjoints_.node(slot));
    if (is_internal(slot)) {
      held_.push_back(adjoints_.take(slot));
      places_[slot] = place;
    }
    return place;
  }

  /// Where it is written, and from then on read.
  Place target(Slot slot) {
    Place& place = places_[slot];
    if (is_internal(slot)) {
      return place = place.kind == Place::Kind::scratch ? place : program_.claim_scratch();
    }
    if (!adjoints_.is_reached(slot) || !kernels::is_writable(adjoints_.node(slot))) {
      held_.push_back(adjoints_.take(slot));
      adjoints_.put(slot, Array(dtype_, shape_));
    }
    return place = Place::of(adjoints_.node(slot));
  }

  Slot bottom_;
  DType dtype_;
  Shape shape_;
  const Plan& plan_;
  Adjoints& adjoints_;
  BlockProgram program_;
  std::map<Slot, Place> places_;
  std::vector<Array> held_;  ///< Adjoints from before the run, which the program reads.
  std::vector<std::pair<Slot, Array>> sums_;
};

}  // namespace

Slot differentiate_run(Slot top, const Session& session, const Plan& plan, Adjoints& adjoints) {
  const kernels::Node& model = adjoints.node(top);
  Slot length = 0;
  while (length < kLongestRun && top - length >= plan.floor() &&
         joins_run(top - length, model, session, plan)) {
    ++length;
  }
  if (length < 2) {
    return 0;
  }
  Run run(top - length + 1, model, plan, adjoints);
  for (Slot i = 0; i < length; ++i) {
    run.add(*session.entry(top - i).record());
  }
  run.execute();
  return length;
}

}  // namespace xtape::detail
