#include "fusion.hpp"

#include <algorithm>
#include <xtape/kernels/reduce.hpp>

namespace xtape::detail {
namespace {

/// The stride along an axis of the result, to which `view` broadcasts.
Index stride_along(const View& view, const Shape& shape, Index axis) {
  const Index own = axis - (shape.rank() - view.shape.rank());
  return own < 0 || view.shape[own] == 1 ? 0 : view.strides[own];
}

/// A group, ready to run.
class Tiles {
 public:
  Tiles(const std::vector<Pass>& passes, std::span<const BufferId> internal, Index row_length)
      : row_length_(row_length), size_(passes[0].size) {
    const std::size_t slots = plan(passes, internal);
    length_ = slots <= kFewSlots ? 2 * kShortTile : kShortTile;
    tiles_in_row_ = (row_length + length_ - 1) / length_;
  }

  bool operator()(Frame& frame) const {
    const Index count = size_ / row_length_ * tiles_in_row_;
    kernels::PoolVector<kernels::Array> partial_sums;
    for (const Member& member : members_) {
      if (member.loop == nullptr) {
        partial_sums.emplace_back(member.dtype, Shape{count});
      }
    }
    kernels::parallel_for(count, std::min(length_, row_length_),
                          [&](Index first, Index last) { run(frame, partial_sums, first, last); });
    for (std::size_t next = 0; const Member& member : members_) {
      if (member.loop == nullptr) {
        frame.set(streams_[member.first_stream].buffer, kernels::sum_to(partial_sums[next++], {}),
                  true);
      }
    }
    return true;
  }

 private:
  static constexpr Index kShortTile = 256;
  static constexpr std::size_t kFewSlots = 4;
  /// The gap keeps the slots in different sets of the cache.
  static constexpr std::size_t kSlotGap = 64;
  static constexpr std::size_t kMostStreams =
      FusedGroup::kMostPasses * (kernels::kMaxLoopInputs + 1);

  /// An operand of a member, with its steps in bytes.
  struct Stream {
    BufferId buffer;
    std::optional<std::uint8_t> slot;
    Index offset;
    Index row_step;
    Index element_step;
  };
  struct Member {
    kernels::Loop loop;
    DType dtype;
    unsigned repeated;
    std::size_t first_stream;
    std::size_t input_count;
  };

  /// Gives each internal buffer a slot for as long as it is needed. Returns how many there are.
  std::size_t plan(const std::vector<Pass>& passes, std::span<const BufferId> internal) {
    std::unordered_map<BufferId, std::size_t> last_passes;
    for (std::size_t i = 0; i < passes.size(); ++i) {
      for (const Access& access : std::span(passes[i].operands).first(passes[i].input_count + 1)) {
        last_passes[access.buffer] = i;
      }
    }
    std::vector<BufferId> slots;
    for (std::size_t i = 0; const Pass& pass : passes) {
      members_.push_back(
          {pass.loop, pass.dtype, pass.repeated(), streams_.size(), pass.input_count});
      for (const Access& access : std::span(pass.operands).first(pass.input_count + 1)) {
        const Index item = access.item_bytes;
        const Index step = access.is_repeated ? 0 : item;
        if (std::ranges::count(internal, access.buffer) == 0) {
          streams_.push_back(
              {access.buffer, std::nullopt, access.offset * item,
               access.row_stride == Access::kFlat ? row_length_ * step : access.row_stride * item,
               step});
          continue;
        }
        auto slot = std::ranges::find(slots, access.buffer);
        slot = slot != slots.end() ? slot : std::ranges::find_if(slots, [&](BufferId held) {
          return last_passes[held] < i;
        });
        slot = slot != slots.end() ? slot : slots.emplace(slot);
        *slot = access.buffer;
        streams_.push_back({access.buffer, slot - slots.begin(), 0, 0, 0});
      }
      ++i;
    }
    return slots.size();
  }

  void run(const Frame& frame, std::span<const kernels::Array> partial_sums, Index first,
           Index last) const {
    alignas(kernels::kBlockAlignment)
        std::array<std::byte, FusedGroup::kMostPasses*((kShortTile * sizeof(double)) + kSlotGap)>
            scratch;
    std::array<std::byte*, kMostStreams> starts;
    std::ranges::transform(streams_, starts.begin(), [&](const Stream& stream) {
      return stream.slot ? &scratch[*stream.slot * ((length_ * sizeof(double)) + kSlotGap)]
                         : frame.data(stream.buffer) + stream.offset;
    });
    Index row = first / tiles_in_row_;
    Index column = first % tiles_in_row_ * length_;
    for (Index tile = first; tile < last; ++tile) {
      const Index count = std::min(length_, row_length_ - column);
      const auto at = [&](std::size_t k) {
        return starts[k] + (row * streams_[k].row_step) + (column * streams_[k].element_step);
      };
      for (std::size_t next = 0; const Member& member : members_) {
        std::array<const void*, kernels::kMaxLoopInputs> inputs{};
        for (std::size_t k = 0; k < member.input_count; ++k) {
          inputs[k] = at(member.first_stream + 1 + k);
        }
        if (member.loop != nullptr) {
          member.loop(count, at(member.first_stream), inputs.data(), member.repeated);
        } else {
          std::byte* const total =
              partial_sums[next++].data() + (tile * kernels::item_size(member.dtype));
          kernels::real_loops(member.dtype)
              .folds[static_cast<std::size_t>(kernels::Reduction::sum)](count, total, inputs[0]);
        }
      }
      column += count;
      if (column == row_length_) {
        column = 0;
        ++row;
      }
    }
  }

  std::vector<Member> members_;
  std::vector<Stream> streams_;
  Index row_length_;
  Index size_;
  Index length_;
  Index tiles_in_row_;
};

}  // namespace

unsigned Pass::repeated() const {
  unsigned bits = 0;
  for (std::size_t i = 0; i < input_count; ++i) {
    bits |= inputs()[i].is_repeated ? 1U << i : 0;
  }
  return bits;
}

std::optional<Pass> pass_over(const View& out, std::span<const View> inputs) {
  constexpr Index kShortestRow = 16;
  const Shape& shape = out.shape;
  Pass pass{.dtype = out.dtype, .size = 1, .row_length = 1, .input_count = inputs.size()};
  const auto view = [&](std::size_t k) -> const View& { return k == 0 ? out : inputs[k - 1]; };
  const auto for_all = [&](const auto& holds) {
    bool all = true;
    for (std::size_t k = 0; k <= inputs.size(); ++k) {
      all = holds(pass.operands[k], k) && all;
    }
    return all;
  };
  for_all([&](Access& access, std::size_t k) {
    access = {.buffer = view(k).buffer,
              .item_bytes = static_cast<std::uint8_t>(kernels::item_size(view(k).dtype)),
              .offset = view(k).offset};
    return true;
  });
  // From the innermost axis out: each one lengthens the rows, or else adds more of them.
  for (Index axis = shape.rank(); axis-- > 0; pass.size *= shape[axis]) {
    if (shape[axis] == 1) {
      continue;
    }
    const Index rows = pass.size / pass.row_length;
    const auto lengthens = [&](Access& access, std::size_t k) {
      const Index stride = stride_along(view(k), shape, axis);
      access.is_repeated = pass.size == 1 ? stride == 0 : access.is_repeated;
      return stride == (access.is_repeated ? 0 : pass.size);
    };
    const auto adds_rows = [&](Access& access, std::size_t k) {
      const Index stride = stride_along(view(k), shape, axis);
      access.row_stride = rows == 1 ? stride : access.row_stride;
      return stride == rows * access.row_stride;
    };
    if (rows == 1 && for_all(lengthens)) {
      pass.row_length *= shape[axis];
    } else if (pass.row_length < kShortestRow || !for_all(adds_rows)) {
      return std::nullopt;
    }
  }
  for_all([&](Access& access, std::size_t /*k*/) {
    access.row_stride = access.row_stride == (access.is_repeated ? 0 : pass.row_length)
                            ? Access::kFlat
                            : access.row_stride;
    return true;
  });
  return pass;
}

bool FusedGroup::accepts(const Pass& pass, bool depends_on_lanes) const {
  if (passes_.empty()) {
    return true;
  }
  const bool is_fixed = depends_on_lanes || pass.row_length != pass.size;
  if (pass.size != passes_[0].size || passes_.size() == kMostPasses ||
      (is_fixed && is_fixed_ && pass.row_length != row_length_)) {
    return false;
  }
  // Whatever one pass writes, the others may use only at the same place in the same tile.
  for (const Pass& earlier : passes_) {
    for (std::size_t i = 0; i <= earlier.input_count; ++i) {
      for (std::size_t k = 0; k <= (i == 0 ? pass.input_count : 0); ++k) {
        if (earlier.operands[i].buffer == pass.operands[k].buffer &&
            (earlier.operands[i] != pass.operands[k] || (i == 0 && earlier.loop == nullptr))) {
          return false;
        }
      }
    }
  }
  return true;
}

void FusedGroup::add(const Pass& pass, bool depends_on_lanes) {
  row_length_ = is_fixed_ ? row_length_ : pass.row_length;
  is_fixed_ = is_fixed_ || depends_on_lanes || pass.row_length != pass.size;
  passes_.push_back(pass);
}

Task FusedGroup::finish() && { return Tiles(passes_, internal_, row_length_); }

}  // namespace xtape::detail
