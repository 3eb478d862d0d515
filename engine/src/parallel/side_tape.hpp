#pragma once

#include <memory>
#include <vector>
#include <xtape/detail/captures.hpp>
#include <xtape/detail/primitive.hpp>
#include <xtape/detail/scope.hpp>

namespace xtape::detail {

/// A finished tape from some values of the caller's to some results, which any thread can sweep.
class KeptTape {
 public:
  KeptTape(std::unique_ptr<TapeStorage> storage, std::vector<Tensor> captures,
           std::vector<Tensor> results, std::vector<Slot> result_slots);

  [[nodiscard]] const std::vector<Tensor>& captures() const { return captures_; }
  [[nodiscard]] const std::vector<Tensor>& results() const { return results_; }
  [[nodiscard]] const TapeStorage& storage() const { return *storage_; }

  /// The captures' gradients. Without cotangents, those are ones.
  [[nodiscard]] std::vector<Tensor> pull_back(std::span<const Tensor> cotangents) const;
  /// The results' tangents.
  [[nodiscard]] std::vector<Tangent> push_forward(std::span<const Tangent> tangents) const;

 private:
  std::unique_ptr<TapeStorage> storage_;
  std::vector<Tensor> captures_;
  std::vector<Slot> capture_slots_;
  std::vector<Tensor> results_;
  std::vector<Slot> result_slots_;
};

/// While it lives, ops go on a tape of its own, which imports whatever tracked values they use.
class SideTape {
 public:
  SideTape() { storage().captures = &captures; }

  [[nodiscard]] TapeStorage& storage() const { return *scope_.storage(); }
  /// Ends it, and adds the ids that it gave out to `dropped`.
  KeptTape keep(std::vector<Tensor> results, TapeStorage::DroppedRanges& dropped);

  Captures captures;

 private:
  Scope pause_{Scope::Kind::pause, &captures};
  Scope scope_{Scope::Kind::tape};
};

}  // namespace xtape::detail
