#pragma once

#include <cstdint>
#include <span>
#include <vector>
#include <xtape/kernels/map.hpp>

// A chain does the work of several arithmetic loops in one pass, without a compiler. It takes a few
// registers' worth of elements through all its links, so that the running value `v` is never
// stored.
namespace xtape::kernels {

struct Link {
  enum class Kind : std::uint8_t {
    // With an operand `x`.
    load,
    store,
    add,
    sub,
    sub_from,  ///< x - v.
    mul,
    div,
    div_into,       ///< x / v.
    times_slope,    ///< v x, or 0 where v is.
    times_factor,   ///< v x, or 0 where x is.
    gated_product,  ///< v x, or 0 where either is.
    // Without one.
    neg,
    square,
    twice,
  };

  Kind kind;
  bool is_repeated = false;  ///< Whether the operand is one element that stands for all.

  [[nodiscard]] bool has_operand() const { return kind < Kind::neg; }
};

inline constexpr Index kShortestChain = 64;

/// Runs the links over `count` adjacent elements, which are at least `kShortestChain`. `operands`
/// has an entry for each link that takes one.
using ChainLoop = void (*)(Index count, std::span<const Link> links, std::byte* const* operands);

/// A link, with the number of the loop's input that is its operand.
struct Term {
  Link::Kind kind;
  std::uint8_t input = 0;
  /// Whether it adds the running value to a sum of derivatives, where the sign of a zero is no
  /// matter.
  bool accumulates = false;
};

/// It begins with a `load`.
using Formula = std::vector<Term>;

/// The ways to compute a loop's result by links, which start from different inputs. There are none
/// unless it is plain arithmetic on real numbers.
std::span<const Formula> formulas_of(Loop loop, DType dtype);

}  // namespace xtape::kernels
