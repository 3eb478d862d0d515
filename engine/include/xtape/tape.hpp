#pragma once

#include <array>
#include <cstddef>
#include <ranges>
#include <span>
#include <string>
#include <tuple>
#include <vector>
#include <xtape/detail/parts.hpp>
#include <xtape/detail/scope.hpp>
#include <xtape/operand.hpp>
#include <xtape/sparse_tensor.hpp>

namespace xtape {

namespace detail {

class Linearisation;

template <class T>
concept HoldsReals = IsReal<T> || RealRange<T>;

template <class R>
concept TensorRange = std::ranges::range<R> && std::same_as<std::ranges::range_value_t<R>, Tensor>;

}  // namespace detail

/// Options of a `Tape`.
struct TapeOptions {
  /// Whether it may be swept many times.
  bool persistent = false;
  /// Whether a source that no target depends on throws TapeError, where it would get zeros.
  bool require_connected = false;
};

/// For `Tape tape(xtape::persistent)`.
inline constexpr TapeOptions persistent{.persistent = true};

/// What this thread's tape holds.
struct TapeStats {
  std::size_t records = 0;     ///< The ops that were recorded.
  std::size_t bytes = 0;       ///< Their records, and the values that they saved.
  std::size_t peak_bytes = 0;  ///< The most at any time, with what checkpoints recomputed.
};

/// A scope on this thread's tape. While it is open, ops on watched tensors and on their results
/// are recorded. A sweep is itself recorded if another `Tape` is open around this one.
class Tape {
 public:
  Tape() : Tape(TapeOptions()) {}
  explicit Tape(TapeOptions options);

  /// Tracks floating tensors and `Real`s. Each argument is one, a range or a structure of them, or
  /// a sparse tensor.
  template <class... T>
    requires(std::is_lvalue_reference_v<T> && ...)
  void watch(T&&... tensors) {
    (watch_each(tensors), ...);
  }

  /// The gradient of the sum of `target`: a tensor for one source, and an array for several.
  template <std::same_as<Tensor> Target, std::same_as<Tensor>... Sources>
    requires(sizeof...(Sources) > 0)
  auto gradient(const Target& target, const Sources&... sources) {
    std::array<Tensor, sizeof...(Sources)> results{sources...};
    sweep({&target, 1}, {}, results);
    if constexpr (sizeof...(Sources) == 1) {
      return std::move(results[0]);
    } else {
      return results;
    }
  }

  /// The same where `Real`s take part. A `Real` source gets a `double`, and a range of them a
  /// `std::vector<double>`; several sources get a tuple.
  template <class Target, class... Sources>
    requires(sizeof...(Sources) > 0 && (std::same_as<Target, Tensor> || detail::IsReal<Target>) &&
             ((std::same_as<Sources, Tensor> || detail::HoldsReals<Sources>) && ...) &&
             (detail::IsReal<Target> || (detail::HoldsReals<Sources> || ...)))
  auto gradient(const Target& target, const Sources&... sources) {
    if constexpr (sizeof...(Sources) == 1 &&
                  (std::convertible_to<const Sources&, std::span<const Real>> && ...)) {
      return gradient_in_reals(target, sources...);
    } else {
      std::vector<Tensor> all;
      (append_sources(all, sources), ...);
      const Tensor& total = target;
      sweep({&total, 1}, {}, all);
      const Tensor* next = all.data();
      if constexpr (sizeof...(Sources) == 1) {
        return (next_gradient(next, sources), ...);
      } else {
        return std::tuple{next_gradient(next, sources)...};
      }
    }
  }

  /// The same for a structure, whose gradient has its type.
  template <class Target, detail::NestedStructure Source>
    requires(std::same_as<Target, Tensor> || detail::IsReal<Target>)
  Source gradient(const Target& target, const Source& source) {
    std::vector<Tensor> all;
    detail::each_leaf(source, [&](const auto& leaf) { append_sources(all, leaf); });
    const Tensor& total = target;
    sweep({&total, 1}, {}, all);
    Source gradients = source;
    Tensor* next = all.data();
    detail::each_leaf(gradients, [&]<class Leaf>(Leaf& leaf) { leaf = Leaf(std::move(*next++)); });
    return gradients;
  }

  /// The gradients of several targets, each weighted by its cotangent, or by ones.
  std::vector<Tensor> gradient(const TensorList& targets, const TensorList& sources,
                               const TensorList& cotangents = {});

  /// The size of the tape. After the last sweep, it is what the tape held then.
  [[nodiscard]] TapeStats stats() const;

  /// Up to eight places, as "file:line", at which a tracked `Real` or scalar tensor was compared
  /// while it equalled the other side, or was zero. Code often takes a shortcut there, which loses
  /// the derivative: see `across_ties`.
  [[nodiscard]] std::vector<std::string> ties() const;

  /// The recorded ops, with their names and shapes, in Graphviz's DOT language.
  [[nodiscard]] std::string to_dot() const;

 private:
  friend detail::Linearisation;

  void watch_all(std::span<const Tensor> tensors);
  void watch_reals(std::span<Real> reals);
  template <class R>
    requires detail::HoldsReals<std::remove_const_t<R>>
  void watch_each(R& reals) {
    if constexpr (std::same_as<R, Real>) {
      watch_reals({&reals, 1});
    } else if constexpr (std::convertible_to<R&, std::span<Real>>) {
      watch_reals(reals);
    } else if constexpr (detail::RealRange<R>) {
      for (auto& x : reals) {
        watch_each(x);
      }
    } else {
      static_assert(sizeof(R) == 0,
                    "watch gives a Real a slot of its own, so it must not be const");
    }
  }
  void watch_each(const Tensor& x) { watch_all({&x, 1}); }
  void watch_each(const SparseTensor& x) { watch_each(x.values()); }
  template <detail::TensorRange R>
  void watch_each(const R& tensors) {
    if constexpr (std::convertible_to<const R&, std::span<const Tensor>>) {
      watch_all(tensors);
    } else {
      for (const Tensor& x : tensors) {
        watch_each(x);
      }
    }
  }
  template <class T>
    requires(!detail::HoldsReals<std::remove_const_t<T>> &&
             !std::convertible_to<T&, const SparseTensor&> && !detail::IsTensor<T> &&
             !detail::TensorRange<T>)
  void watch_each(T& x) {
    static_assert(!detail::TensorLike<T&>,
                  "watch takes a Tensor: store this value in one, and use that");
    if constexpr (!detail::TensorLike<T&> && detail::are_arguments<std::remove_const_t<T>>()) {
      detail::each_leaf(x, [this](auto& leaf) {
        if constexpr (detail::IsTensor<decltype(leaf)>) {
          watch_all({&leaf, is_floating(leaf.dtype()) ? 1U : 0U});
        } else {
          this->watch_each(leaf);
        }
      });
    }
  }

  /// Gives `x` the id under which this tape tracks it.
  void track(detail::TapeStorage& tape, const Tensor& x);
  /// For an inner tape: whether the slot depends on one that this tape was told to watch.
  bool is_own(const detail::TapeStorage& tape, detail::Slot slot);
  /// The slot that stands for a source. An inner tape's `watch` may have given it a later one.
  [[nodiscard]] detail::Slot slot_of_source(detail::TapeStorage& tape, const Tensor& x,
                                            std::size_t number) const;

  /// A source as a tensor. It refuses a `Real` that shares its operand's slot.
  static Tensor as_source(const Real& x);
  template <class S>
  static void append_sources(std::vector<Tensor>& all, const S& source) {
    if constexpr (std::same_as<S, Tensor>) {
      all.push_back(source);
    } else if constexpr (detail::IsReal<S>) {
      all.push_back(as_source(source));
    } else {
      std::ranges::transform(source, std::back_inserter(all), as_source);
    }
  }
  template <class S>
  static auto next_gradient(const Tensor*& next, const S& source) {
    if constexpr (std::same_as<S, Tensor>) {
      return *next++;
    } else if constexpr (detail::IsReal<S>) {
      return (next++)->item();
    } else {
      std::vector<double> numbers(static_cast<std::size_t>(std::ranges::distance(source)));
      std::ranges::generate(numbers, [&] { return (next++)->item(); });
      return numbers;
    }
  }
  std::vector<double> gradient_in_reals(const Tensor& target, std::span<const Real> sources);

  /// Replaces each source by its gradient.
  void sweep(std::span<const Tensor> targets, std::span<const Tensor> cotangents,
             std::span<Tensor> sources);
  void sweep(std::span<const Tensor> targets, std::span<const Tensor> cotangents,
             std::span<const detail::Slot> slots, std::span<Tensor> sources,
             std::span<double> numbers);
  /// Whether a sweep would be recorded by a tape around this one.
  [[nodiscard]] bool is_sweep_recorded() const;
  /// Throws TapeError unless this tape is open, and on this thread.
  [[nodiscard]] detail::TapeStorage& storage(const char* caller) const;

  TapeOptions options_;
  detail::Scope scope_{detail::Scope::Kind::tape};
  detail::Slot first_slot_;
  bool is_inner_;
  bool is_sweeping_ = false;
  TapeStats final_stats_;
  kernels::PoolVector<detail::Slot> watched_;  ///< Kept only by an inner tape, in order.
  kernels::PoolVector<std::uint8_t> own_;  ///< The answers of `is_own` so far, from `first_slot_`.
};

/// While it lives, this thread records nothing, except on a `Tape` that is opened within it.
class NoGrad {
 public:
  NoGrad() : scope_(detail::Scope::Kind::pause) {}

 private:
  detail::Scope scope_;
};

namespace detail {

/// Replaces each floating argument by an alias that `tape` watches.
void watch_aliases(Tape& tape, std::span<Tensor> arguments);

}  // namespace detail
}  // namespace xtape
