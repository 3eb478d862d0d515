#pragma once

#include <array>
#include <cstddef>
#include <ranges>
#include <span>
#include <string>
#include <vector>
#include <xtape/detail/scope.hpp>
#include <xtape/operand.hpp>
#include <xtape/sparse_tensor.hpp>

namespace xtape {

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

  /// Tracks floating tensors: each argument is one, a range of them, or a sparse tensor's values.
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

  /// The gradients of several targets, each weighted by its cotangent, or by ones.
  std::vector<Tensor> gradient(const TensorList& targets, const TensorList& sources,
                               const TensorList& cotangents = {});

  /// The size of the tape. After the last sweep, it is what the tape held then.
  [[nodiscard]] TapeStats stats() const;

  /// The recorded ops, with their names and shapes, in Graphviz's DOT language.
  [[nodiscard]] std::string to_dot() const;

 private:
  void watch_all(std::span<const Tensor> tensors);
  void watch_each(const Tensor& x) { watch_all({&x, 1}); }
  void watch_each(const SparseTensor& x) { watch_each(x.values()); }
  template <std::ranges::range R>
    requires std::same_as<std::ranges::range_value_t<R>, Tensor>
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
    requires(detail::Expression<T> || detail::Number<T>)
  void watch_each(const T& /*value*/) {
    static_assert(sizeof(T) == 0, "watch takes a Tensor: store this value in one, and use that");
  }

  /// Replaces each source by its gradient.
  void sweep(std::span<const Tensor> targets, std::span<const Tensor> cotangents,
             std::span<Tensor> sources);
  /// Throws TapeError unless this tape is open, and on this thread.
  [[nodiscard]] detail::Session& session(const char* caller) const;

  TapeOptions options_;
  detail::Scope scope_{detail::Scope::Kind::tape};
  detail::Slot first_slot_;
  TapeStats final_stats_;
};

/// While it lives, this thread records nothing, except on a `Tape` that is opened within it.
class NoGrad {
 public:
  NoGrad() : scope_(detail::Scope::Kind::pause) {}

 private:
  detail::Scope scope_;
};

}  // namespace xtape
