#pragma once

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

/// A slope as a flat entry holds it: -0.0 is kept for a closed gate.
template <const auto& R, std::size_t Operand>
[[gnu::always_inline]] inline double scalar_partial(double a, double b, double y) {
  if constexpr (Operand >= R.kArity) {
    return 0;
  } else {
    const double slope = kernels::rules::slope_at<R, Operand>(a, b, y);
    return kernels::rules::slope_of<R, Operand>().gate && slope == 0 ? -0.0 : slope + 0.0;
  }
}

/// Whether the operands are float64 scalars, and either constants or fit for a flat entry.
[[gnu::always_inline]] inline bool takes_flat_path(Tag a, Tag b) {
  if (((a | b | thread_state.detour) & kKindBits) != 0) {
    return false;
  }
  const TapeEnd& end = *thread_state.flat;
  return (a | b) == 0 || (end.has_room() && (a == 0 || end.holds(a)) && (b == 0 || end.holds(b)));
}

template <const auto& R>
[[gnu::always_inline]] inline Handle apply_flat(Handle a, Handle b = {}) {
  Handle y{.as_double = scalar_value<R>(a.as_double, b.as_double)};
  if ((a.tag | b.tag) != 0) {
    const double da = a.tag == 0 ? 0 : scalar_partial<R, 0>(a.as_double, b.as_double, y.as_double);
    const double db = b.tag == 0 ? 0 : scalar_partial<R, 1>(a.as_double, b.as_double, y.as_double);
    TapeEnd& end = *thread_state.flat;
    y.tag =
        end.append_flat(end.slot_of(a.tag), da, end.slot_of(b.tag), db, kernels::rules::kRow<R>);
    if ((y.tag & kKindBits) != 0) {
      __builtin_unreachable();  // Lets the compiler drop the next op's tests of this result.
    }
  }
  return y;
}

template <const auto& R, class X>
[[gnu::always_inline]] inline Tensor apply(X&& x) {
  if constexpr (MaybeScalar<X>) {
    if (takes_flat_path(scalar_handle(x).tag, 0)) [[likely]] {
      return Tensor(apply_flat<R>(scalar_handle(x)));
    }
  }
  return Tensor(apply_rule(kernels::rules::kRow<R>, std::forward<X>(x)));
}

template <const auto& R, class A, class B>
[[gnu::always_inline]] inline Tensor apply(A&& a, B&& b) {
  if constexpr (MaybeScalar<A> && MaybeScalar<B>) {
    if (takes_flat_path(scalar_handle(a).tag, scalar_handle(b).tag)) [[likely]] {
      return Tensor(apply_flat<R>(scalar_handle(a), scalar_handle(b)));
    }
  }
  return Tensor(apply_rule(kernels::rules::kRow<R>, std::forward<A>(a), std::forward<B>(b)));
}

}  // namespace xtape::detail
