#include "fusion.hpp"

#include "tiles.hpp"

namespace xtape::detail {
namespace {

/// The stride along an axis of the result, to which `view` broadcasts.
Index stride_along(const View& view, const Shape& shape, Index axis) {
  const Index own = axis - (shape.rank() - view.shape.rank());
  return own < 0 || view.shape[own] == 1 ? 0 : view.strides[own];
}

/// Whether two accesses, of which one at least writes, can share the tiles of a group.
bool can_meet(const Access& earlier, const Access& later, Index size) {
  // At a shift, the later must lag behind, which tiles that run on several threads cannot do.
  return earlier == later || (size < kernels::kParallelSize && !earlier.is_repeated &&
                              !later.is_repeated && earlier.row_stride == later.row_stride &&
                              (earlier.row_stride == Access::kFlat || earlier.row_stride > 0));
}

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
  bool fits = true;
  for (const Pass& earlier : passes_) {
    each_meeting(earlier, pass, [&](const Access& first, const Access& second) {
      const bool is_unfinished_sum = earlier.loop == nullptr && first == earlier.operands[0];
      fits = fits && !is_unfinished_sum && can_meet(first, second, pass.size);
    });
  }
  return fits;
}

void FusedGroup::add(const Pass& pass, bool depends_on_lanes) {
  row_length_ = is_fixed_ ? row_length_ : pass.row_length;
  is_fixed_ = is_fixed_ || depends_on_lanes || pass.row_length != pass.size;
  passes_.push_back(pass);
}

Task FusedGroup::finish() && { return Tiles(passes_, internal_, row_length_); }

}  // namespace xtape::detail
