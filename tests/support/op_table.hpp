#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <vector>
#include <xtape/core.hpp>

// One table of all ops drives the property tests, the random programs and the hostile calls.
namespace xtape::testing {

using Tensors = std::vector<Tensor>;

/// The arguments of one call. An op's row uses those that it needs.
struct Arguments {
  Tensors x;
  Index i = 0;
  Index j = 0;
  // NOLINTBEGIN(readability-redundant-member-init): they let a row leave members out.
  Dims d{};
  Dims e{};
  Dims f{};
  Paddings p{};
  // NOLINTEND(readability-redundant-member-init)
  bool flag = false;
};

/// Seeded draws of shapes and values. Compilers evaluate a call's arguments in different orders, so
/// no more than one of them may draw.
class Random {
 public:
  enum class Shapes : std::uint8_t {
    ordinary,
    empty,
    lowest_rank,
    wide,  ///< One axis is long enough for fused loops, and leaves a part of a register over.
  };

  explicit Random(std::uint64_t seed, Shapes shapes = Shapes::ordinary)
      : engine_(seed), shapes_(shapes) {}

  Index between(Index low, Index high) {
    return low + static_cast<Index>(engine_() % static_cast<std::uint64_t>(high - low + 1));
  }
  bool coin() { return between(0, 1) == 1; }
  template <class List>
  const auto& pick(const List& list) {
    return list[between(0, std::ssize(list) - 1)];
  }

  /// An extent of at most 3, which is 0 now and then if shapes are to be empty.
  Index extent() { return shapes_ == Shapes::empty && coin() ? 0 : between(1, 3); }
  Shape shape(Index lowest_rank = 0, Index highest_rank = 3);
  /// The same, but never empty.
  Shape full_shape(Index lowest_rank, Index highest_rank);
  /// A shape that broadcasts to `shape`.
  Shape narrowed(const Shape& shape);
  /// It is negative half of the time.
  Index axis(Index rank) { return between(-rank, rank - 1); }
  Dims axes(Index rank);
  Dims permutation(Index count);

  Tensor values(const Shape& shape, double low = -2, double high = 2) {
    return random_uniform(shape, engine_() >> 1U, low, high);
  }
  /// int64 values in [low, high].
  Tensor integers(const Shape& shape, Index low, Index high);
  /// `count` rows of coordinates into `shape`.
  Tensor coordinates(Index count, const Shape& shape);

 private:
  std::mt19937_64 engine_;
  Shapes shapes_;
};

/// What else holds for an op.
enum Trait : std::uint8_t {
  kPlain = 0,
  kElementwise = 1,      ///< It is checked to the third order.
  kAnyValues = 2,        ///< Its floating inputs may have any values.
  kComplex = 4,          ///< They may be complex.
  kStraightThrough = 8,  ///< Its gradient is not its derivative.
};

/// The traits of an op that only moves or adds elements.
inline constexpr unsigned kMoves = kAnyValues | kComplex;

struct OpRow {
  std::string name;
  unsigned traits;
  std::function<Arguments(Random&)> draw;
  std::string code;  ///< The call, in terms of the members of `Arguments`.
  Tensors (*call)(const Arguments&);
  /// The same results, computed naively on xtensor arrays.
  Tensors (*reference)(const Arguments&);
};

std::vector<OpRow> math_rows();
std::vector<OpRow> array_rows();
std::vector<OpRow> sparse_and_linalg_rows();
std::vector<OpRow> numerics_rows();
std::vector<OpRow> special_rows();

const std::vector<OpRow>& op_table();

/// C++ for a tensor, and for declarations of all arguments but `x`.
std::string code_of(const Tensor& x);
std::string declarations_of(const Arguments& arguments);

/// A tensor with the same elements that is not contiguous.
Tensor strided_copy(const Tensor& x);

}  // namespace xtape::testing
