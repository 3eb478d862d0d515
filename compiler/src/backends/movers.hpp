#pragma once

#include "routine.hpp"

// Code for a strip needs adjacent elements of its own type. Any others are moved into a strip of
// scratch memory before it runs, or out of one afterwards.
namespace xtape::detail::loops {

/// The elements of an array that a strip stands for.
struct Walk {
  std::byte* first;
  Index stride;       ///< In elements.
  const Index* rows;  ///< Null, or the row number of the first.
  Index rows_stride;  ///< From one row number to the next.
  Index row_stride;   ///< From one row to the next.
};

using Mover = void (*)(Index count, std::byte* strip, const Walk& walk);

enum class Move : std::uint8_t {
  read,
  write,
  add,
  /// Adds the sum of the strip to the first element, and leaves zeros in the strip.
  add_total,
};

/// An array that is added to is float64.
Mover mover_for(Move move, DType of_strip, DType of_array);

}  // namespace xtape::detail::loops
