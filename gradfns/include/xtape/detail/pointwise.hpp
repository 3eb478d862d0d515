#pragma once

#include <limits>
#include <type_traits>
#include <utility>
#include <xtape/detail/thread_state.hpp>
#include <xtape/kernels/rules.hpp>
#include <xtape/operand.hpp>

// Applies a row of the elementwise table. Float64 scalars are handled here, inline, so that they
// stay in registers; all else goes into the library.
namespace xtape::detail {

static_assert(kernels::rules::All::kSize <= 1U << (64 - (2 * Entry::kSlotBits)));

/// The name of the op in a row of the table.
const char* rule_name(std::size_t row);

Handle apply_rule(std::size_t row, Operand x);
Handle apply_rule(std::size_t row, Operand a, Operand b);

template <class T>
concept MaybeScalar =
    IsTensor<T> || std::same_as<T, Overwritten> || std::is_arithmetic_v<std::remove_cvref_t<T>>;

template <MaybeScalar T>
[[gnu::always_inline]] inline Handle scalar_handle(const T& x) {
  if constexpr (IsTensor<T>) {
    return handle_of(x);
  } else if constexpr (std::same_as<T, Overwritten>) {
    return handle_of(x.tensor);
  } else {
    return {.as_double = static_cast<double>(x)};
  }
}

template <const auto& R>
[[gnu::always_inline]] inline double scalar_value(double a, [[maybe_unused]] double b) {
  if constexpr (R.kArity == 1) {
    return R.value(a);
  } else {
    return R.value(a, b);
  }
}

template <const auto& R, std::size_t Operand>
[[gnu::always_inline]] inline double scalar_partial(double a, double b, double y) {
  if constexpr (Operand >= R.kArity) {
    return 0;
  } else {
    return kernels::rules::slope_at<R, Operand>(a, b, y);
  }
}

/// The slot of a float64 scalar that `end` holds. For anything else it is past the last.
template <MaybeScalar T>
[[gnu::always_inline]] inline std::uint64_t flat_slot(const TapeEnd& end, const T& x) {
  return Literal<T> ? std::numeric_limits<std::uint64_t>::max()
                    : end.position_of(scalar_handle(x).tag);
}

/// Sets `y`, if the operands are float64 scalars that need at most a flat entry.
template <const auto& R, class A, class B>
[[gnu::always_inline]] inline bool try_flat(const A& first, const B& second, Handle& y) {
  TapeEnd& end = *thread_state.flat;
  const Handle a = scalar_handle(first);
  const Handle b = scalar_handle(second);
  const std::uint64_t a_slot = flat_slot(end, first);
  const std::uint64_t b_slot = flat_slot(end, second);
  // The hints make the tracked case one straight run of code.
  const bool tracks_a = __builtin_expect(a_slot < end.count, 1) != 0;
  const bool tracks_b = __builtin_expect(b_slot < end.count, 1) != 0;
  if ((tracks_a || tracks_b) && (tracks_a || a.tag == 0) && (tracks_b || b.tag == 0) &&
      end.has_room()) [[likely]] {
    const double value = scalar_value<R>(a.as_double, b.as_double);
    const double da = tracks_a ? scalar_partial<R, 0>(a.as_double, b.as_double, value) : 0;
    const double db = tracks_b ? scalar_partial<R, 1>(a.as_double, b.as_double, value) : 0;
    y.as_double = value;
    y.tag = end.append_flat(tracks_a ? static_cast<Slot>(a_slot) : 0, da,
                            tracks_b ? static_cast<Slot>(b_slot) : 0, db, kernels::rules::kRow<R>);
    if (y.kind() != kInlineDouble) {
      __builtin_unreachable();  // Lets the compiler drop the test in the result's destructor.
    }
    return true;
  }
  if ((a.tag | b.tag | thread_state.detour) != 0) {
    return false;
  }
  y.as_double = scalar_value<R>(a.as_double, b.as_double);
  return true;
}

template <const auto& R, class X>
[[gnu::always_inline]] inline Tensor apply(X&& x) {
  if constexpr (MaybeScalar<X>) {
    if (Handle y; try_flat<R>(x, 0.0, y)) [[likely]] {
      return Tensor(y);
    }
  }
  return Tensor(apply_rule(kernels::rules::kRow<R>, std::forward<X>(x)));
}

template <const auto& R, class A, class B>
[[gnu::always_inline]] inline Tensor apply(A&& a, B&& b) {
  if constexpr (MaybeScalar<A> && MaybeScalar<B>) {
    if (Handle y; try_flat<R>(a, b, y)) [[likely]] {
      return Tensor(y);
    }
  }
  return Tensor(apply_rule(kernels::rules::kRow<R>, std::forward<A>(a), std::forward<B>(b)));
}

}  // namespace xtape::detail
