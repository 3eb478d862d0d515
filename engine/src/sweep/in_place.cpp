#include <cmath>
#include <xtape/detail/scope.hpp>
#include <xtape/detail/value.hpp>

#include "pointwise.hpp"
#include "sweep.hpp"

namespace xtape::detail {
namespace {

using kernels::Array;

class InPlaceSweep final : public Sweep {
 public:
  explicit InPlaceSweep(const SweepRequest& request) : Sweep(request), adjoints_(session_, plan_) {}

  void add_slice(std::size_t input, const kernels::Window& window, Tensor gradient) override {
    add_into(input, gradient, [&](const Array& total, const Array& part, bool was_zero) {
      if (was_zero) {
        kernels::copy_into(total, window, part);
      } else {
        kernels::add_into(total, window, part);
      }
    });
  }

  void add_at(std::size_t input, const kernels::Rows& rows, Tensor gradient) override {
    add_into(input, gradient, [&](const Array& total, const Array& part, bool /*was_zero*/) {
      kernels::add_to_rows(total, rows, part);
    });
  }

  void add_except(std::size_t input, const kernels::Window& window, Tensor gradient) override {
    if (wants(input)) {
      Array rest = kernels::writable(take_value(gradient));
      kernels::fill_zero(kernels::slice(rest, window));
      adjoints_.add(slot_of_input(input), std::move(rest));
    }
  }

 private:
  friend Sweep;

  [[nodiscard]] bool is_reached(Slot slot) const override { return adjoints_.is_reached(slot); }

  Tensor adjoint(Slot slot, bool keep) override {
    if (const Entry& entry = session_.entry(slot); entry.is_real_scalar()) {
      return real_scalar(adjoints_.scalar(slot), entry.dtype());
    }
    return keep ? adjoints_.share(slot) : adjoints_.take(slot);
  }

  void deliver(Slot slot, Tensor& source) override {
    if (handle_of(source).kind() == kInlineDouble) {
      handle_of(source) = {.as_double = adjoints_.scalar(slot)};
    } else {
      Sweep::deliver(slot, source);
    }
  }

  void accumulate(Slot slot, Tensor gradient) override {
    if (!handle_of(gradient).is_array() && session_.entry(slot).is_real_scalar()) {
      adjoints_.add_scalar(slot, handle_of(gradient).scalar());
    } else {
      adjoints_.add(slot, take_value(gradient));
    }
  }

  void differentiate(const Record& record, std::span<Tensor> cotangents) override {
    if (record.pointwise) {
      differentiate_pointwise(record, take_value(cotangents[0]), plan_, adjoints_);
    } else {
      Sweep::differentiate(record, cotangents);
    }
  }

  Slot pass_down(Slot slot) override {
    while (slot >= plan_.floor()) {
      const Entry& entry = session_.entry(slot);
      Record* record = entry.record();
      if (!entry.is_described()) {
        slot = pass_scalars(slot);
      } else if (record == nullptr) {
        --slot;
      } else if (record->pointwise && record->closure != nullptr && thread_state.detour == 0) {
        pass_pointwise(slot--, *record);
      } else {
        break;
      }
    }
    return slot;
  }

  /// Passes flat and element entries, as far as the start of their chunk.
  [[gnu::noinline]] Slot pass_scalars(Slot slot) {
    const Slot below = plan_.floor() - 1;
    const Slot stop = std::max(below + 1, slot - (slot % Session::kChunkEntries)) - 1;
    const Entry* past = &session_.entry(slot) + 1;
    double* const cells = adjoints_.scalars();
    // Most entries feed the next one down. Its adjoint stays in a register, which halves the
    // latency of a chain.
    double next = cells[slot - below];
    for (; slot != stop; --slot) {
      const Entry& entry = *--past;
      const double g = std::exchange(next, cells[slot - 1 - below]);
      if (!entry.is_flat()) [[unlikely]] {
        if (entry.is_described()) {
          break;
        }
        if (!Adjoints::is_negative_zero(g)) {
          add_element(entry.first(), entry.offset, g);
        }
        continue;
      }
      if (Adjoints::is_negative_zero(g)) {
        continue;
      }
      std::array terms{g * entry.partials[0], g * entry.partials[1]};
      if (std::isunordered(terms[0], terms[1])) [[unlikely]] {
        terms = {times_partial(g, entry, 0), times_partial(g, entry, 1)};
      }
      const auto add = [&](Slot operand, double term) {
        if (operand <= below) {
          return;
        }
        if (operand == slot - 1) {
          Adjoints::add_to_cell(next, term);
          cells[operand - below] = next;
        } else {
          Adjoints::add_to_cell(cells[operand - below], term);
        }
      };
      add(entry.first(), terms[0]);
      add(entry.second(), terms[1]);
    }
    return slot;
  }

  /// A zero adjoint or a closed gate gives zero, whatever the other factor is.
  static double times_partial(double g, const Entry& entry, std::size_t operand) {
    return g == 0 || is_closed_gate(entry, operand) ? 0 : g * entry.partials[operand];
  }

  [[gnu::noinline]] void add_element(Slot slot, Index offset, double g) {
    if (!plan_.wants(slot)) {
      return;
    }
    const kernels::Node& total = adjoints_.own(slot);
    if (total.dtype == DType::float64) {
      reinterpret_cast<double*>(total.data)[offset] += g;
    } else {
      reinterpret_cast<float*>(total.data)[offset] += static_cast<float>(g);
    }
  }

  void pass_pointwise(Slot slot, Record& record) {
    if (is_reached(slot)) {
      differentiate_pointwise(record,
                              plan_.keeps(slot) ? adjoints_.share(slot) : adjoints_.take(slot),
                              plan_, adjoints_);
      finish(record);
    }
  }

  /// Calls `add(total, part, was_zero)` with a buffer that holds the input's adjoint.
  template <class Add>
  void add_into(std::size_t input, Tensor& gradient, const Add& add) {
    if (!wants(input)) {
      return;
    }
    const Slot slot = slot_of_input(input);
    const Entry& entry = session_.entry(slot);
    const Array part = kernels::cast(take_value(gradient), entry.dtype());
    const bool was_zero = entry.is_real_scalar() || !is_reached(slot);
    Array total = was_zero ? kernels::zeros(entry.dtype(), entry.shape())
                           : kernels::writable(adjoints_.take(slot));
    add(total, part, was_zero);
    adjoints_.add(slot, std::move(total));
  }

  Adjoints adjoints_;
};

}  // namespace

void sweep_in_place(const SweepRequest& request) {
  const Scope pause(Scope::Kind::pause);
  Sweep::perform<InPlaceSweep>(request);
}

}  // namespace xtape::detail
