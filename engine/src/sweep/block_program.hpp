#pragma once

#include <cstdint>
#include <vector>
#include <xtape/kernels/map.hpp>

namespace xtape::detail {

/// A list of loops over arrays of one size, of which all run on one block before the next.
class BlockProgram {
 public:
  /// What a loop reads or writes.
  struct Place {
    enum class Kind : std::uint8_t { element, array, scratch };

    Kind kind = Kind::element;
    const void* data = nullptr;  ///< One element that stands for all, or a contiguous array.
    Index buffer = 0;            ///< The number of a scratch buffer, which holds one block.

    static Place of(kernels::Source source) {
      return {.kind = source.is_repeated() ? Kind::element : Kind::array, .data = source.data};
    }
  };

  BlockProgram(DType dtype, Index size) : dtype_(dtype), size_(size) {}

  Place claim_scratch();
  /// Lets later loops reuse a place, if it is scratch.
  void release(const Place& place);

  void add_loop(kernels::Loop loop, const Place& out, std::vector<Place> inputs);
  /// Returns the array in which `run` will leave the sum of each block of `input`.
  kernels::Array add_sums(const Place& input);

  void run() const;

 private:
  struct Step {
    kernels::Loop loop;  ///< Null for a sum.
    Place out;
    std::vector<Place> inputs;
  };

  [[nodiscard]] Index block_count() const;
  void run_block(Index block, std::byte* scratch) const;

  DType dtype_;
  Index size_;
  Index buffers_ = 0;
  std::vector<Place> idle_;
  std::vector<Step> steps_;
};

}  // namespace xtape::detail
