#include "tiles.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <xtape/kernels/reduce.hpp>

namespace xtape::detail {
namespace {

using kernels::Link;

constexpr Index kTileLength = 256;
constexpr Index kLongestTile = kTileLength + kernels::kShortestChain - 1;
constexpr std::size_t kMostStreams = FusedGroup::kMostPasses * (kernels::kMaxLoopInputs + 1);

/// The last tile of a row also takes a rest that would be too short for a chain. A group that fits
/// in the first cache as it is has one tile.
Index count_tiles_in_row(Index row_length, Index size) {
  constexpr Index kFitsInCache = 1024;
  return size <= kFitsInCache
             ? 1
             : std::max<Index>((row_length + kTileLength - kernels::kShortestChain) / kTileLength,
                               1);
}

/// The spare line keeps the slots in different sets of the cache.
constexpr Index slot_bytes(Index tile_length) {
  constexpr auto kLine = Index{kernels::kBlockAlignment};
  return ((tile_length * Index{sizeof(double)} / kLine) + 2) * kLine;
}

}  // namespace

class Tiles::Planner {
 public:
  Planner(Tiles& tiles, std::span<const Pass> passes, std::span<const BufferId> internal)
      : tiles_(tiles), passes_(passes) {
    for (std::size_t i = 0; i < passes.size(); ++i) {
      lags_.push_back(lag_of(i));
      for (const Access& access : passes[i].all()) {
        if (std::ranges::count(internal, access.buffer) > 0) {
          internal_.try_emplace(access.buffer, Internal{.first_pass = i}).first->second.last_pass =
              i;
        }
      }
    }
  }

  void run() {
    for (; now_ < passes_.size(); ++now_) {
      const Pass& pass = passes_[now_];
      const std::span<const kernels::Formula> formulas =
          kernels::formulas_of(pass.loop, pass.dtype);
      if (!formulas.empty() && tiles_.row_length_ >= kernels::kShortestChain) {
        add_to_chain(pass, formulas);
        continue;
      }
      Member& member = add_member(pass);
      member.loop = pass.loop;
      member.repeated = pass.repeated();
      for (const Access& access : pass.all()) {
        add_stream(access);
      }
    }
  }

 private:
  struct Internal {
    std::size_t first_pass;
    std::size_t last_pass = 0;
    std::optional<Index> offset = std::nullopt;  ///< In the scratch memory.
  };

  /// A pass never overtakes an earlier one at any element, nor lags less than the one before it.
  [[nodiscard]] Index lag_of(std::size_t pass) const {
    Index lag = lags_.empty() ? 0 : lags_.back();
    for (std::size_t i = 0; i < pass; ++i) {
      each_meeting(passes_[i], passes_[pass], [&](const Access& earlier, const Access& later) {
        lag = earlier == later ? lag : std::max(lag, lags_[i] + tiles_between(earlier, later));
      });
    }
    return lag;
  }

  /// At least one, since to load a part of what has just been stored is slow.
  [[nodiscard]] Index tiles_between(const Access& earlier, const Access& later) const {
    const Index shift = std::max<Index>(later.offset - earlier.offset, 1);
    if (tiles_.tiles_in_row_ == tiles_.tile_count_) {
      return std::min(((shift - 1) / kTileLength) + 1, tiles_.tile_count_);
    }
    const Index stride = later.row_stride == Access::kFlat ? tiles_.row_length_ : later.row_stride;
    return std::min((((shift - 1) / stride) + 1) * tiles_.tiles_in_row_, tiles_.tile_count_);
  }

  /// With one tile, a lag only ends a chain.
  [[nodiscard]] Index lag_in_tiles(std::size_t pass) const {
    return tiles_.tile_count_ == 1 ? 0 : lags_[pass];
  }

  Member& add_member(const Pass& pass) {
    return tiles_.members_.emplace_back(Member{
        .dtype = pass.dtype, .lag = lag_in_tiles(now_), .first_stream = tiles_.streams_.size()});
  }

  void add_to_chain(const Pass& pass, std::span<const kernels::Formula> formulas) {
    const bool continues = now_ > 0 && !tiles_.members_.back().links.empty() &&
                           passes_[now_ - 1].dtype == pass.dtype && lags_[now_ - 1] == lags_[now_];
    Member& member = continues ? tiles_.members_.back() : add_member(pass);
    member.chain = kernels::real_loops(pass.dtype).chain;
    const auto carried = std::ranges::find_if(formulas, [&](const kernels::Formula& formula) {
      return continues && pass.inputs()[formula[0].input] == passes_[now_ - 1].operands[0];
    });
    if (carried != formulas.end() && is_only_use(passes_[now_ - 1].operands[0].buffer)) {
      member.links.pop_back();  // The running value need not be stored.
      tiles_.streams_.pop_back();
      --member.stream_count;
    }
    for (const kernels::Term& term :
         carried != formulas.end() ? std::span(*carried).subspan(1) : std::span(formulas[0])) {
      const Access& input = pass.inputs()[term.input];
      if (term.accumulates && input.is_zero) {
        continue;
      }
      if (member.links.emplace_back(Link{term.kind, input.is_repeated}).has_operand()) {
        add_stream(input);
      }
    }
    member.links.push_back({Link::Kind::store});
    add_stream(pass.operands[0]);
  }

  /// Whether the present pass is the last to need a buffer, and for one operand.
  [[nodiscard]] bool is_only_use(BufferId buffer) const {
    const auto found = internal_.find(buffer);
    return found != internal_.end() && found->second.last_pass == now_ &&
           std::ranges::count(passes_[now_].all(), buffer, &Access::buffer) == 1;
  }

  void add_stream(const Access& access) {
    ++tiles_.members_.back().stream_count;
    if (const auto found = internal_.find(access.buffer); found != internal_.end()) {
      tiles_.streams_.push_back(in_scratch(access.buffer, found->second));
      return;
    }
    const Index item = access.item_bytes;
    const Index step = access.is_repeated ? 0 : item;
    const Index row_step =
        access.row_stride == Access::kFlat ? tiles_.row_length_ * step : access.row_stride * item;
    tiles_.streams_.push_back({.buffer = access.buffer,
                               .offset = static_cast<std::uint32_t>(access.offset * item),
                               .row_step = static_cast<std::int32_t>(row_step),
                               .element_step = static_cast<std::uint8_t>(step)});
  }

  /// A buffer that lasts for less than a round shares its slot with others that do.
  Stream in_scratch(BufferId buffer, Internal& internal) {
    const Index rounds = lag_in_tiles(internal.last_pass) - lag_in_tiles(internal.first_pass) + 1;
    const auto ring =
        std::bit_ceil(static_cast<std::uint32_t>(std::min(rounds, tiles_.tile_count_)));
    const Index slot = slot_bytes(tiles_.tiles_in_row_ == 1 ? tiles_.row_length_ : kLongestTile);
    const auto is_over = [&](const Internal* holder) { return holder->last_pass < now_; };
    if (!internal.offset) {
      const auto spare = rounds == 1 ? std::ranges::find_if(holders_, is_over) : holders_.end();
      if (spare != holders_.end()) {
        internal.offset = std::exchange(*spare, &internal)->offset;
      } else {
        internal.offset =
            std::exchange(tiles_.scratch_bytes_, tiles_.scratch_bytes_ + (ring * slot));
        holders_.insert(holders_.end(), rounds == 1 ? 1 : 0, &internal);
      }
    }
    return {.buffer = buffer,
            .offset = static_cast<std::uint32_t>(internal.offset.value_or(0)),
            .row_step = static_cast<std::int32_t>(slot),
            .ring_mask = static_cast<std::uint16_t>(ring - 1),
            .is_in_scratch = true};
  }

  Tiles& tiles_;
  std::span<const Pass> passes_;
  std::size_t now_ = 0;
  std::vector<Index> lags_;
  std::map<BufferId, Internal> internal_;
  std::vector<const Internal*> holders_;  ///< The last in each shared slot.
};

Tiles::Tiles(std::span<const Pass> passes, std::span<const BufferId> internal, Index row_length)
    : row_length_(row_length),
      tiles_in_row_(count_tiles_in_row(row_length, passes[0].size)),
      tile_count_(passes[0].size / row_length * tiles_in_row_) {
  Planner(*this, passes, internal).run();
}

bool Tiles::operator()(Frame& frame) const {
  kernels::PoolVector<kernels::Array> partial_sums;
  for (const Member& member : members_) {
    if (member.is_sum()) {
      partial_sums.emplace_back(member.dtype, Shape{tile_count_});
    }
  }
  if (members_.back().lag > 0) {
    run(frame, partial_sums, 0, tile_count_);
  } else {
    kernels::parallel_for(tile_count_, row_length_ / tiles_in_row_,
                          [&](Index first, Index last) { run(frame, partial_sums, first, last); });
  }
  for (std::size_t next = 0; const Member& member : members_) {
    if (member.is_sum()) {
      frame.set(streams_[member.first_stream].buffer, kernels::sum_to(partial_sums[next++], {}),
                true);
    }
  }
  return true;
}

void Tiles::run(const Frame& frame, std::span<const kernels::Array> partial_sums, Index first,
                Index last) const {
  // Only a group that is too small for threads can need more, and so this is the caller's thread,
  // which may throw.
  alignas(kernels::kBlockAlignment)
      std::array<std::byte, FusedGroup::kMostPasses * slot_bytes(kLongestTile)>
          on_stack;
  const kernels::Array pooled = scratch_bytes_ > std::ssize(on_stack)
                                    ? kernels::Array(DType::boolean, {scratch_bytes_})
                                    : kernels::Array();
  std::byte* const scratch = pooled ? pooled.data() : on_stack.data();
  std::array<std::byte*, kMostStreams> starts;
  std::ranges::transform(streams_, starts.begin(), [&](const Stream& stream) {
    return (stream.is_in_scratch ? scratch : frame.data(stream.buffer)) + stream.offset;
  });

  std::array<std::byte*, kMostStreams> operands;
  std::fill_n(operands.begin(), kernels::kMaxLoopInputs + 1, nullptr);
  for (Index round = first; round < last + members_.back().lag; ++round) {
    const kernels::Array* sums = partial_sums.data();
    for (const Member& member : members_) {
      sums += member.is_sum() ? 1 : 0;
      const Index tile = round - member.lag;
      if (tile < first || tile >= last) {
        continue;
      }
      // Division of 32 bits is several times as quick.
      const Index row = tiles_in_row_ == 1 ? tile
                                           : static_cast<std::uint32_t>(tile) /
                                                 static_cast<std::uint32_t>(tiles_in_row_);
      const Index place = tile - (row * tiles_in_row_);
      const Index column = place * kTileLength;
      const Index count = place + 1 == tiles_in_row_ ? row_length_ - column : kTileLength;
      std::ranges::transform(
          std::span(streams_).subspan(member.first_stream, member.stream_count),
          std::span(starts).subspan(member.first_stream, member.stream_count), operands.begin(),
          [=](const Stream& stream, std::byte* start) {
            return start + (stream.is_in_scratch
                                ? (tile & stream.ring_mask) * stream.row_step
                                : (row * stream.row_step) + (column * stream.element_step));
          });
      if (member.loop != nullptr) {
        std::array<const void*, kernels::kMaxLoopInputs> inputs;
        std::copy_n(&operands[1], inputs.size(), inputs.begin());
        member.loop(count, operands[0], inputs.data(), member.repeated);
      } else if (member.is_sum()) {
        kernels::real_loops(member.dtype)
            .folds[static_cast<std::size_t>(kernels::Reduction::sum)](
                count, sums[-1].data() + (tile * kernels::item_size(member.dtype)), operands[1]);
      } else {
        member.chain(count, member.links, operands.data());
      }
    }
  }
}

}  // namespace xtape::detail
