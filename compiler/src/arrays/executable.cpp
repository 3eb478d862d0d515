#include "executable.hpp"

#include <cstring>
#include <xtape/kernels/copy.hpp>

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

bool Executable::run(std::span<const Tensor> given, kernels::PoolVector<Tensor>& found) const {
  std::unique_ptr<Frame> frame = frames_.take();
  if (!frame) {
    frame = std::make_unique<Frame>(*this);
  }
  for (std::size_t i = 0; i < given.size(); ++i) {
    frame->set(arguments[i], given[i], false);
  }
  const bool holds = run_steps(*frame);
  if (holds) {
    found.reserve(results.size());
    for (const View& view : results) {
      found.push_back(frame->result(view));
    }
  }
  std::fill(frame->blocks_.begin() + first_changing_block, frame->blocks_.end(), Array());
  frames_.give_back(std::move(frame));
  return holds;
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
      case task:
        if (!tasks[step.number](frame)) {
          return false;
        }
        break;
      case allocate: frame.hold(step.number, Array(step.dtype, {step.size})); break;
      case release: frame.blocks_[step.number] = Array(); break;
    }
  }
  return true;
}

}  // namespace xtape::detail
