#pragma once

#include <array>
#include <xtape/kernels/chain.hpp>

#include "pack.hpp"

namespace xtape::kernels {
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

/// The running value of a chain, for two stretches of a few registers each. The stretches may
/// overlap, so that no length leaves a tail; the elements that they share are just computed twice.
template <class T>
class Stretches {
 public:
  using P = Pack<T>;
  /// Half of the registers hold the two.
  static constexpr Index kPacks = std::min<Index>(P::kIsAvx512 ? 8 : 4, kShortestChain / P::kLanes);
  static constexpr Index kLength = kPacks * P::kLanes;

  void cover(Index first, Index last) { starts_ = {first, last - kLength}; }

  template <class F>
  void change(const F& f) {
    each([&](P& v, Index /*at*/) { v = f(v); });
  }

  template <class F>
  void combine(const std::byte* operand, bool is_repeated, const F& f) {
    const T* x = reinterpret_cast<const T*>(operand);
    if (is_repeated) {
      change([&, all = P(typename P::Batch(*x))](P v) { return f(v, all); });
    } else {
      each([&](P& v, Index at) { v = f(v, P::load(x + at)); });
    }
  }

  void store(std::byte* operand) {
    each([&](P& v, Index at) { v.store(reinterpret_cast<T*>(operand) + at); });
  }

 private:
  template <class F>
  void each(const F& f) {
    [&]<Index... K>(std::integer_sequence<Index, K...>) {
      (f(std::get<K>(values_), starts_[K / kPacks] + (K % kPacks * P::kLanes)), ...);
    }(std::make_integer_sequence<Index, 2 * kPacks>());
  }

  std::array<Index, 2> starts_{};
  std::array<P, 2 * kPacks> values_{};
};

template <class T>
[[gnu::flatten]] void chain_loop(Index count, std::span<const Link> links,
                                 std::byte* const* operands) {
  using enum Link::Kind;
  using P = Pack<T>;
  constexpr Index kLength = Stretches<T>::kLength;
  Stretches<T> running;
  for (Index first = 0, last = 0; last < count; first = last) {
    const Index rest = count - first;
    last = first + (rest <= 2 * kLength ? rest : rest < 3 * kLength ? kLength : 2 * kLength);
    running.cover(first, last);
    std::byte* const* operand = operands;
    for (const Link link : links) {
      const auto with = [&](const auto& f) { running.combine(*operand++, link.is_repeated, f); };
      // clang-format off
      switch (link.kind) {
        case load: with([](P /*v*/, P x) { return x; }); break;
        case store: running.store(*operand++); break;
        case add: with([](P v, P x) { return v + x; }); break;
        case sub: with([](P v, P x) { return v - x; }); break;
        case sub_from: with([](P v, P x) { return x - v; }); break;
        case mul: with([](P v, P x) { return v * x; }); break;
        case div: with([](P v, P x) { return v / x; }); break;
        case div_into: with([](P v, P x) { return x / v; }); break;
        case times_slope: with([](P v, P x) { return product_unless_zero(v, x); }); break;
        case times_factor: with([](P v, P x) { return product_unless_zero(x, v); }); break;
        case gated_product: with([](P v, P x) { return product_of_nonzero(v, x); }); break;
        case neg: running.change([](P v) { return -v; }); break;
        case square: running.change([](P v) { return v * v; }); break;
        case twice: running.change([](P v) { return v + v; }); break;
        default: __builtin_unreachable();
      }
      // clang-format on
    }
  }
}

}  // namespace
}  // namespace xtape::kernels
