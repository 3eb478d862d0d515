#include "block_program.hpp"

#include <algorithm>
#include <array>
#include <xtape/kernels/parallel.hpp>
#include <xtape/kernels/reduce.hpp>
#include <xtape/runtime.hpp>

namespace xtape::detail {

using kernels::kPieceSize;

BlockProgram::Place BlockProgram::claim_scratch() {
  if (idle_.empty()) {
    return {.kind = Place::Kind::scratch, .buffer = buffers_++};
  }
  const Place place = idle_.back();
  idle_.pop_back();
  return place;
}

void BlockProgram::release(const Place& place) {
  if (place.kind == Place::Kind::scratch) {
    idle_.push_back(place);
  }
}

void BlockProgram::add_loop(kernels::Loop loop, const Place& out, std::vector<Place> inputs) {
  steps_.push_back({loop, out, std::move(inputs)});
}

kernels::Array BlockProgram::add_sums(const Place& input) {
  kernels::Array sums(dtype_, {block_count()});
  steps_.push_back({nullptr, {.data = sums.data()}, {input}});
  return sums;
}

Index BlockProgram::block_count() const { return (size_ + kPieceSize - 1) / kPieceSize; }

void BlockProgram::run() const {
  const Index lanes = std::min<Index>(num_threads(), block_count());
  const kernels::Array scratch(dtype_, {lanes, buffers_, kPieceSize});
  const Index lane_bytes = buffers_ * kPieceSize * kernels::item_size(dtype_);
  kernels::parallel_for(lanes, kernels::kParallelSize, [&](Index lane, Index /*next*/) {
    for (Index block = block_count() * lane / lanes; block < block_count() * (lane + 1) / lanes;
         ++block) {
      run_block(block, scratch.data() + (lane * lane_bytes));
    }
  });
}

void BlockProgram::run_block(Index block, std::byte* scratch) const {
  const Index item = kernels::item_size(dtype_);
  const Index count = std::min(kPieceSize, size_ - (block * kPieceSize));
  const auto address = [&](const Place& place) {
    auto* data = static_cast<std::byte*>(const_cast<void*>(place.data));
    switch (place.kind) {
      case Place::Kind::array: return data + (block * kPieceSize * item);
      case Place::Kind::scratch: return scratch + (place.buffer * kPieceSize * item);
      default: return data;
    }
  };
  for (const Step& step : steps_) {
    if (step.loop == nullptr) {
      kernels::sum_piece(dtype_, count, address(step.inputs[0]),
                         address(step.out) + (block * item));
      continue;
    }
    std::array<const void*, kernels::kMaxLoopInputs> inputs{};
    unsigned repeated = 0;
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      inputs[i] = address(step.inputs[i]);
      repeated |= step.inputs[i].kind == Place::Kind::element ? 1U << i : 0U;
    }
    step.loop(count, address(step.out), inputs.data(), repeated);
  }
}

}  // namespace xtape::detail
