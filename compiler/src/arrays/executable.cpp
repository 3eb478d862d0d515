#include "executable.hpp"

#include <cstring>
#include <xtape/kernels/copy.hpp>

#include "../backends/routine.hpp"

namespace xtape::detail {

using kernels::Array;

Frame::Frame(const Executable& executable)
    : homes_(executable.homes), blocks_(executable.block_count), starts_(executable.block_count) {
  hold(0, Array(DType::boolean, {executable.workspace_bytes + kernels::kBlockAlignment}));
  for (std::size_t i = 0; i < workspace_as_.size(); ++i) {
    workspace_as_[i] = Array(static_cast<DType>(i), {1}, starts_[0], {nullptr, [](void*) {}});
  }
  for (const auto& [buffer, value] : executable.constants) {
    set(buffer, value, false);
  }
  for (const KernelCall& call : executable.kernel_calls) {
    ports_.resize(std::max(ports_.size(), call.arrays.size()));
  }
}

void Frame::hold(std::uint32_t block, Array array) {
  starts_[block] = array.data();
  blocks_[block] = std::move(array);
}

Array Frame::array(const View& view) const {
  const Address home = homes_[view.buffer];
  const Array& whole =
      home.block != 0 ? blocks_[home.block] : workspace_as_[static_cast<std::size_t>(view.dtype)];
  return whole.view(view.shape, view.strides,
                    view.offset + (home.offset / kernels::item_size(view.dtype)));
}

Tensor Frame::result(const View& view) const {
  if (view.shape.empty() && view.dtype == DType::float64) {
    return reinterpret_cast<const double*>(data(view.buffer))[view.offset];
  }
  return homes_[view.buffer].block != 0 ? array(view) : kernels::copy(array(view));
}

void Frame::set(BufferId buffer, Tensor value, bool will_change) {
  const Address home = homes_[buffer];
  if (const Handle& handle = handle_of(value); handle.kind() == kInlineDouble) {
    *reinterpret_cast<double*>(data(home)) = handle.as_double;
    return;
  }
  handle_of(value).set_id(0);
  Array elements = kernels::contiguous(take_value(value));
  if (home.block != 0) {
    hold(home.block, will_change ? kernels::writable(std::move(elements)) : std::move(elements));
  } else {
    std::memcpy(data(home), elements.data(),
                elements.size() * kernels::item_size(elements.dtype()));
  }
}

Executable::Session::Session(const Executable& executable)
    : executable_(executable), frame_(executable.frames_.take()) {
  if (!frame_) {
    frame_ = std::make_unique<Frame>(executable);
  }
}

Executable::Session::~Session() {
  std::fill(frame_->blocks_.begin() + executable_.first_changing_block, frame_->blocks_.end(),
            Array());
  executable_.frames_.give_back(std::move(frame_));
}

void Executable::Session::offer(std::size_t k, Array memory) {
  const BufferId buffer = executable_.results[k].buffer;
  if (executable_.is_whole_block[k] != 0) {
    frame_->hold(executable_.homes[buffer].block, std::move(memory));
  }
}

void Executable::Session::release_results() {
  std::fill(frame_->blocks_.begin() + executable_.first_computed_block, frame_->blocks_.end(),
            Array());
}

bool Executable::run(std::span<const Tensor> given, kernels::PoolVector<Tensor>& found) const {
  Session session(*this);
  for (std::size_t i = 0; i < given.size(); ++i) {
    session.set(i, given[i]);
  }
  if (!session.run()) {
    return false;
  }
  found.reserve(results.size());
  for (std::size_t k = 0; k < results.size(); ++k) {
    found.push_back(session.result(k));
  }
  return true;
}

bool Executable::run_steps(Frame& frame) const {
  using enum Step::Code;
  for (const Step& step : steps) {
    switch (step.code) {
      case loop: {
        const LoopCall& call = loops[step.number];
        std::array<const void*, kernels::kMaxLoopInputs> inputs;
        for (std::size_t i = 0; i < call.input_count; ++i) {
          inputs[i] = frame.data(call.inputs[i]);
        }
        call.loop(call.count, frame.data(call.out), inputs.data(), call.repeated);
        break;
      }
      case kernel: {
        const KernelCall& call = kernel_calls[step.number];
        std::ranges::transform(call.arrays, frame.ports_.begin(),
                               [&](Address address) { return frame.data(address); });
        call.kernel->run(frame.ports_.data());
        break;
      }
      case task:
        if (!tasks[step.number](frame)) {
          return false;
        }
        break;
      case allocate:
        if (!frame.blocks_[step.number]) {  // Or else some memory was offered.
          frame.hold(step.number, Array(step.dtype, {step.size}));
        }
        break;
      case release: frame.blocks_[step.number] = Array(); break;
    }
  }
  return true;
}

}  // namespace xtape::detail
