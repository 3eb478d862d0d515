#include <xtape/detail/call.hpp>
#include <xtape/detail/captures.hpp>
#include <xtape/detail/scope.hpp>
#include <xtape/detail/unrecorded.hpp>
#include <xtape/detail/user_closure.hpp>

namespace xtape {
namespace {

using kernels::fail;

const Tensor& nth(std::span<const Tensor> tensors, std::size_t i, const char* what) {
  if (i >= tensors.size()) {
    fail<IndexError>("GradientContext: there is no ", what, ' ', i, "; the op has ",
                     tensors.size());
  }
  return tensors[i];
}

std::vector<Tensor> finish(detail::Call& call, const char* name,
                           std::shared_ptr<const detail::UserGradient> gradient,
                           const TensorList& inputs, std::vector<Tensor> outputs) {
  for (Tensor& output : outputs) {
    call.output(output);
  }
  const auto saved = [&](const TensorList& tensors) {
    std::vector<Tensor> list;
    for (const Tensor& x : tensors) {
      list.push_back(call.save(x));
    }
    return list;
  };
  call.finish(call.is_recorded() ? call.place<detail::UserClosure>(name, std::move(gradient),
                                                                   saved(inputs), saved(outputs))
                                 : nullptr,
              false);
  return outputs;
}

}  // namespace

const Tensor& GradientContext::input(std::size_t i) const { return nth(inputs_, i, "input"); }
const Tensor& GradientContext::output(std::size_t i) const { return nth(outputs_, i, "output"); }
const Tensor& GradientContext::cotangent(std::size_t i) const {
  return nth(cotangents_, i, "cotangent");
}

namespace detail {

void UserClosure::backward(std::span<Tensor> cotangents, Sink& sink) const {
  const auto gradient = gradient_ ? gradient_ : registered_gradient(op_name_);
  if (!gradient) {
    return;
  }
  const bool left_before = std::exchange(thread_state.left_tape, false);
  std::vector<Tensor> gradients = [&] {
    const UserCode user_code;
    return gradient->function(GradientContext(inputs_, outputs_, cotangents));
  }();
  verify(gradients);
  if (thread_state.left_tape) {
    std::vector<Tensor> causes = inputs_;
    causes.insert(causes.end(), cotangents.begin(), cotangents.end());
    causes.insert(causes.end(), gradients.begin(), gradients.end());
    mark_unrecorded(gradients, causes,
                    kernels::text(op_name_,
                                  ": its gradient closure leaves the tape, by item() or array(), "
                                  "and so has no derivative; write the closure in tensor ops"));
  }
  thread_state.left_tape |= left_before;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    sink.add(i, std::move(gradients[i]));
  }
}

void UserClosure::verify(const std::vector<Tensor>& gradients) const {
  if (gradients.size() != inputs_.size()) {
    fail<TapeError>("the gradient closure returned ", gradients.size(), " gradients for ",
                    inputs_.size(), " inputs");
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (!is_floating(inputs_[i].dtype())) {
      continue;
    }
    if (gradients[i].shape() != inputs_[i].shape()) {
      fail<ShapeError>("the gradient closure returned shape ", gradients[i].shape(), " for input ",
                       i, ", which has shape ", inputs_[i].shape());
    }
    if (gradients[i].dtype() != inputs_[i].dtype()) {
      fail<TypeError>("the gradient closure returned ", gradients[i].dtype(), " for input ", i,
                      ", which is ", inputs_[i].dtype());
    }
  }
}

std::vector<Tensor> record_user_op(std::string_view name, const TensorList& inputs,
                                   std::vector<Tensor> outputs) {
  const Op& op = user_op(name);
  Call call(op, inputs);
  return finish(call, op.name, nullptr, inputs, std::move(outputs));
}

std::vector<Tensor> run_custom_op(std::string_view name, const ListFunction& forward,
                                  std::shared_ptr<const UserGradient> gradient,
                                  const TensorList& inputs) {
  const Op& op = user_op(name);
  Call call(op, inputs);
  std::vector<Tensor> values;
  for (const Tensor& input : inputs) {
    values.push_back(detached(input));
  }
  Captures captures;
  {
    const Scope pause(Scope::Kind::pause, &captures);
    const UserCode user_code;
    values = forward(values);
    for (const Tensor& value : values) {
      slot_of(nullptr, value);  // It may be a capture itself.
    }
  }
  for (const Tensor& captured : captures.tensors()) {
    if (slot_of(thread_state.recording, captured) != 0) {
      fail<TapeError>("the forward function uses a tracked tensor of shape ", captured.shape(),
                      " that is not among its arguments, and so would get no gradient");
    }
  }
  return finish(call, op.name, std::move(gradient), inputs, std::move(values));
}

}  // namespace detail
}  // namespace xtape
