#include <xtape/detail/call.hpp>
#include <xtape/detail/captures.hpp>
#include <xtape/detail/observer.hpp>
#include <xtape/detail/user_closure.hpp>
#include <xtape/kernels/copy.hpp>

namespace xtape::detail {

struct Call::Observation {
  std::shared_ptr<const UserGradient> override;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::size_t saved_before = 0;
  Clock::time_point start;
};

void Call::DeleteObservation::operator()(Observation* observation) const { delete observation; }

Call::Call(const Op& op, const TensorList& inputs) : op_(&op), name_(op.name) {
  kernels::PoolVector<const Tensor*> pointers;
  pointers.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    pointers.push_back(&input);
  }
  begin(pointers);
}

void Call::begin(std::span<const Tensor* const> inputs) {
  bool overridden = false;
  if (thread_state.detour != 0) {
    observation_.reset(new Observation);
    bool keeps_inputs = false;
    each_observer([&](const Observer& observer) {
      if (name_.is_outermost() && !observation_->override) {
        observation_->override = observer.override_for(*op_);
      }
      keeps_inputs = keeps_inputs || (name_.is_outermost() && observer.needs_inputs());
    });
    overridden = observation_->override != nullptr;
    for (std::size_t i = 0; i < inputs.size() && (keeps_inputs || overridden); ++i) {
      observation_->inputs.push_back(*inputs[i]);
    }
    observation_->start = Clock::now();
  }
  if (op_->gradient == Gradient::none && !overridden) {
    return;
  }
  if (op_->gradient == Gradient::collective && thread_state.captures != nullptr) {
    thread_state.captures->note_collective();
  }
  Session* session = thread_state.recording;
  const auto slot = [session](const Tensor* input) { return slot_of(session, *input); };
  const bool collective = op_->gradient == Gradient::collective && session != nullptr;
  if (collective || std::ranges::any_of(inputs, slot)) {
    auto* slots = session->arena.allocate<Slot>(inputs.size());
    std::ranges::transform(inputs, slots, slot);
    inputs_ = {slots, inputs.size()};
    session_ = session;
    if (observation_) {
      observation_->saved_before = session->saved_bytes();
    }
  }
}

void Call::compact(Tensor& view) {
  const Tag id = handle_of(view).id();
  view = kernels::copy(value_of(view));
  handle_of(view).set_id(id);
}

kernels::Rows Call::save(kernels::Rows rows) {
  if (is_recorded()) {
    rows.numbers = value_of(save(Tensor(std::move(rows.numbers))));
  }
  return rows;
}

void Call::observe_output(const Tensor& y) { observation_->outputs.push_back(y); }

void Call::finish_observed(Closure* closure, bool pointwise) {
  const Observation& seen = *observation_;
  if (closure != nullptr && seen.override) {
    std::destroy_at(closure);
    const auto saved = [this](std::vector<Tensor> tensors) {
      for (Tensor& x : tensors) {
        x = save(x);
      }
      return tensors;
    };
    const Gradient gradient =
        op_->gradient == Gradient::collective ? Gradient::collective : Gradient::fallible;
    const Op* op = new (session_->arena.allocate<Op>()) Op{op_->name, gradient};
    add_record(*op,
               place<UserClosure>(op->name, seen.override, saved(seen.inputs), saved(seen.outputs)),
               false);
  } else if (closure != nullptr) {
    add_record(*op_, closure, pointwise);
  }
  const bool recorded = first_output_ != 0;
  const ForwardEvent event{
      .op = *op_,
      .called_by_user = name_.is_outermost(),
      .inputs = seen.inputs,
      .outputs = seen.outputs,
      .record = recorded ? session_->entry(first_output_).record() : nullptr,
      .id = recorded ? session_->id_of(first_output_) : 0,
      .start = seen.start,
      .saved_bytes = recorded ? session_->saved_bytes() - seen.saved_before : 0};
  each_observer([&](Observer& observer) { observer.after_forward(event); });
}

}  // namespace xtape::detail
