#pragma once

#include <cstdint>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/loops.hpp>
#include <xtape/kernels/scratch_list.hpp>

#include "reverse.hpp"

namespace xtape::detail {

/// The adjoints of an in-place sweep.
class Adjoints {
 public:
  /// A slot's entry says which it is. Both start as zero.
  union Cell {
    double scalar;
    kernels::Node* array;
  };

  /// Unless `counts_terms`, every scalar counts as reached, which saves time where it cannot
  /// matter.
  Adjoints(const TapeStorage& storage, const Plan& plan, bool counts_terms)
      : storage_(storage),
        below_(plan.floor() - 1),
        cells_(plan.size() + 1),
        terms_(counts_terms ? cells_.size() : 0) {}
  Adjoints(const Adjoints&) = delete;
  Adjoints& operator=(const Adjoints&) = delete;
  ~Adjoints() {
    for (Slot slot = below_ + 1; arrays_ > 0; ++slot) {
      if (!storage_.entry(slot).is_real_scalar()) {
        take(slot);
      }
    }
  }

  /// Whether any gradient has arrived. Flat entries leave no mark unless they are asked to, and so
  /// a zero of theirs counts as none.
  [[nodiscard]] bool is_reached(Slot slot) const {
    return terms_.empty() || terms_[slot - below_] != 0 || has_array(slot);
  }
  /// For a scalar: whether its adjoint has any bit set.
  [[nodiscard]] bool has_array(Slot slot) const { return cells_[slot - below_].array != nullptr; }

  [[nodiscard]] double scalar(Slot slot) const { return cells_[slot - below_].scalar; }
  void add_scalar(Slot slot, double term) {
    cells_[slot - below_].scalar += term;
    if (!terms_.empty()) {
      terms_[slot - below_] = 1;
    }
  }

  /// For a loop over many scalars: both start at the slot under the plan's floor.
  Cell* cells() { return cells_.data(); }
  std::uint8_t* terms() { return terms_.empty() ? nullptr : terms_.data(); }

  /// Counts a term for an array's slot. Returns whether its sum must be held in a wider dtype.
  bool count_term(Slot slot, DType dtype) {
    std::uint8_t& terms = terms_[slot - below_];
    if (dtype == DType::float64) [[likely]] {
      terms = 1;
      return false;
    }
    terms = std::min<std::uint8_t>(terms + 1, kLongSum);
    return terms == kLongSum && kernels::real_part(dtype) == DType::float32;
  }

  /// The array in a slot that has one.
  [[nodiscard]] kernels::Node& node(Slot slot) const { return *cells_[slot - below_].array; }

  [[nodiscard]] kernels::Array share(Slot slot) const {
    kernels::retain(&node(slot));
    return kernels::Array(&node(slot));
  }

  /// Empties the slot, and returns its array if it had one.
  kernels::Array take(Slot slot) {
    arrays_ -= has_array(slot) ? 1 : 0;
    return kernels::Array(std::exchange(cells_[slot - below_].array, nullptr));
  }

  /// The finished array of a slot, in the slot's own dtype.
  kernels::Array total(Slot slot, bool keep) {
    kernels::Array sum = keep ? share(slot) : take(slot);
    if (terms_[slot - below_] == kLongSum) [[unlikely]] {
      sum = kernels::cast(std::move(sum), storage_.entry(slot).dtype());
    }
    return sum;
  }

  /// Fills an empty slot.
  void put(Slot slot, kernels::Array array) {
    cells_[slot - below_].array = array.detach();
    ++arrays_;
  }

  /// Counts a term, and returns the slot's sum so far in a buffer that nobody else holds.
  kernels::Node& own(Slot slot) {
    const bool needs_no_count = has_array(slot) && node(slot).dtype == DType::float64;
    if ((!needs_no_count && count_term(slot, storage_.entry(slot).dtype())) || !has_array(slot) ||
        !kernels::is_writable(node(slot))) [[unlikely]] {
      make_own(slot);
    }
    return node(slot);
  }

  /// Adds a gradient of any dtype, whose shape may be a broadcast of the slot's.
  void add(Slot slot, kernels::Array gradient);

 private:
  [[nodiscard]] DType dtype_of_sum(Slot slot) const;
  void make_own(Slot slot);
  void add_fitted(Slot slot, kernels::Array gradient);

  const TapeStorage& storage_;
  Slot below_;  ///< The slot under the floor, whose cell takes what is not wanted.
  kernels::ScratchList<Cell> cells_;
  kernels::ScratchList<std::uint8_t>
      terms_;  ///< How many have arrived, up to `kLongSum`; or in float64, 1.
  std::size_t arrays_ = 0;
};

}  // namespace xtape::detail
