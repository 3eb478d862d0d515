#pragma once

#include <bit>
#include <cstdint>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/loops.hpp>

#include "plan.hpp"

namespace xtape::detail {

/// The adjoints of an in-place sweep, in eight bytes each: a real scalar itself, or an array.
/// Adding anything but -0.0 to -0.0 changes it, and so those bits mean that nothing has arrived.
class Adjoints {
 public:
  Adjoints(const Session& session, const Plan& plan)
      : session_(session), below_(plan.floor() - 1), cells_(plan.size() + 1, -0.0) {}
  Adjoints(const Adjoints&) = delete;
  Adjoints& operator=(const Adjoints&) = delete;
  ~Adjoints() {
    for (Slot slot = below_ + 1; arrays_ > 0; ++slot) {
      if (!session_.entry(slot).is_real_scalar()) {
        take(slot);
      }
    }
  }

  static bool is_negative_zero(double x) {
    return std::bit_cast<std::uint64_t>(x) == std::uint64_t{1} << 63U;
  }

  [[nodiscard]] bool is_reached(Slot slot) const {
    return !is_negative_zero(cells_[slot - below_]);
  }

  [[nodiscard]] double scalar(Slot slot) const { return cells_[slot - below_]; }
  void add_scalar(Slot slot, double term) { add_to_cell(cells_[slot - below_], term); }

  /// The cells from the one under the plan's floor up, for a loop over many scalars.
  double* scalars() { return cells_.data(); }
  static void add_to_cell(double& cell, double term) {
    cell = (cell + 0.0) + term;  // Even a term of -0.0 must mark the slot as reached.
  }

  /// The array in a reached slot.
  [[nodiscard]] kernels::Node& node(Slot slot) const {
    return *std::bit_cast<kernels::Node*>(cells_[slot - below_]);
  }

  [[nodiscard]] kernels::Array share(Slot slot) const {
    kernels::retain(&node(slot));
    return kernels::Array(&node(slot));
  }

  /// Empties the slot, and returns its array if it had one.
  kernels::Array take(Slot slot) {
    if (!is_reached(slot)) {
      return {};
    }
    --arrays_;
    return kernels::Array(
        std::bit_cast<kernels::Node*>(std::exchange(cells_[slot - below_], -0.0)));
  }

  /// Fills an empty slot.
  void put(Slot slot, kernels::Array array) {
    cells_[slot - below_] = std::bit_cast<double>(array.detach());
    ++arrays_;
  }

  /// The slot's array, in a buffer that nobody else holds; zeros if nothing has arrived.
  kernels::Node& own(Slot slot) {
    if (!is_reached(slot)) {
      put(slot, kernels::zeros(session_.entry(slot).dtype(), session_.entry(slot).shape()));
    } else if (!kernels::is_writable(node(slot))) {
      put(slot, kernels::copy(take(slot)));
    }
    return node(slot);
  }

  /// Adds a gradient of any dtype, whose shape may be a broadcast of the slot's.
  void add(Slot slot, kernels::Array gradient);

 private:
  const Session& session_;
  Slot below_;  ///< The slot under the floor, whose cell may be read and is never used.
  kernels::PoolVector<double> cells_;
  std::size_t arrays_ = 0;
};

}  // namespace xtape::detail
