#include <cmath>
#include <xtape/detail/moves.hpp>
#include <xtape/detail/scope.hpp>
#include <xtape/ops/reductions.hpp>

#include "flat.hpp"
#include "pointwise.hpp"
#include "reverse.hpp"

// The sweep of a first gradient, which nothing records. A scalar's adjoint is a number, and an
// array's is a buffer to which each gradient is added where it lies; so the gradient of a slice
// costs the size of the slice.
namespace xtape::detail {
namespace {

using kernels::Array;

class InPlaceSweep final : public ReverseSweep {
 public:
  explicit InPlaceSweep(const SweepRequest& request)
      : ReverseSweep(request),
        marks_scalars_(request.require_connected),
        adjoints_(storage_, plan_, request.require_connected || storage_.has_arrays()) {}

  [[gnu::flatten]] void add_at(std::size_t input, const RowChoice& rows, Tensor gradient) override {
    if (wants(input)) {
      add_into(slot_of_input(input), gradient,
               [&](const Array& total, const Array& part, bool /*was_zero*/) {
                 kernels::add_to_rows(total, rows_of(rows), part);
               });
    }
  }

  void add_except(std::size_t input, const kernels::Window& window, Tensor gradient) override {
    if (wants(input)) {
      Array rest = kernels::writable(take_value(gradient));
      kernels::fill_zero(kernels::slice(rest, window));
      adjoints_.add(slot_of_input(input), std::move(rest));
    }
  }

  void add_elements(const Tensor& gradients) override {
    if (gradients.dtype() != DType::float64) {
      ReverseSweep::add_elements(gradients);
      return;
    }
    const Array numbers = kernels::contiguous(peek(gradients));
    const auto count = static_cast<std::size_t>(numbers.size());
    for (std::size_t i = 0; i < count; ++i) {
      if (wants(i)) {
        adjoints_.add_scalar(slot_of_input(i), numbers.data<double>()[i]);
      }
    }
  }

  void deliver_numbers(const SweepRequest& request) const {
    for (std::size_t i = 0; i < request.numbers.size(); ++i) {
      request.numbers[i] = adjoints_.scalar(request.source_slots[i]);
    }
  }

 private:
  friend ReverseSweep;

  [[nodiscard]] bool is_reached(Slot slot) const override { return adjoints_.is_reached(slot); }

  [[gnu::flatten]] Tensor adjoint(Slot slot, bool keep) override {
    if (const Entry& entry = storage_.entry(slot); entry.is_real_scalar()) {
      return real_scalar(adjoints_.scalar(slot), entry.dtype());
    }
    return adjoints_.total(slot, keep);
  }

  [[nodiscard]] Array peek_adjoint(Slot slot) const override {
    return storage_.entry(slot).is_real_scalar() ? kernels::scalar_array(adjoints_.scalar(slot))
                                                 : adjoints_.share(slot);
  }

  [[gnu::flatten]] void deliver(Slot slot, Tensor& source) override {
    if (handle_of(source).kind() == kInlineDouble) {
      handle_of(source) = {.as_double = adjoints_.scalar(slot)};
    } else {
      const DType dtype = source.dtype();
      source = adjoint(slot, !plan_.has_distinct_sources());
      if (source.dtype() != dtype) {
        source = cast(source, dtype);
      }
    }
  }

  [[gnu::flatten]] void accumulate(Slot slot, Tensor gradient) override {
    if (handle_of(gradient).is_real_scalar() && storage_.entry(slot).is_real_scalar()) {
      adjoints_.add_scalar(slot, handle_of(gradient).scalar());
    } else {
      adjoints_.add(slot, take_value(gradient));
    }
  }

  [[gnu::flatten]] void accumulate_slice(Slot slot, const kernels::Window& window,
                                         Tensor gradient) override {
    add_into(slot, gradient, [&](const Array& total, const Array& part, bool was_zero) {
      was_zero ? kernels::copy_into(total, window, part) : kernels::add_into(total, window, part);
    });
  }

  void differentiate(const Record& record, std::span<Tensor> cotangents) override {
    if (record.loops != nullptr) {
      differentiate_pointwise(record, take_value(cotangents[0]), plan_, adjoints_);
    } else if (!has_met_choice_ || !may_spoil_zero(record) ||
               std::ranges::any_of(cotangents,
                                   [](const Tensor& g) { return any(g).item<bool>(); })) {
      has_met_choice_ = has_met_choice_ || is_scalar_choice(record);
      ReverseSweep::differentiate(record, cotangents);
    }
  }

  Slot cross_simple_entries(Slot slot) override {
    while (slot >= plan_.floor()) {
      if (slot < storage_.first_op()) {
        return plan_.floor() - 1;
      }
      const Entry& entry = storage_.entry(slot);
      Record* record = entry.record();
      if (!entry.is_described()) {
        slot = plan_.size() > kCachedCells && slot >= TapeStorage::kChunkEntries
                   ? cross_scalars<true>(slot)
                   : cross_scalars<false>(slot);
      } else if (record == nullptr) {
        --slot;
      } else if (is_pointwise(record) && !thread_state.is_observed()) {
        slot = cross_pointwise(slot);
      } else {
        break;
      }
    }
    return slot;
  }

  /// What the loop over scalars must allow for. Each kind includes those before it.
  enum class Cells : std::uint8_t {
    flat,   ///< All entries are flat, and each slot has a cell.
    mixed,  ///< There are other entries.
    any,    ///< Slots under the plan's floor have no cells, and those reached may need marks.
  };

  /// So many adjoints fit in the second-level cache.
  static constexpr std::size_t kCachedCells = std::size_t{1} << 17U;

  template <bool LooksAhead>
  Slot cross_scalars(Slot top) {
    return plan_.floor() > 1 || marks_scalars_ ? cross_scalars<Cells::any, LooksAhead>(top)
           : storage_.has_arrays()             ? cross_scalars<Cells::mixed, LooksAhead>(top)
                                               : cross_scalars<Cells::flat, LooksAhead>(top);
  }

  /// Asks the cache for an address, which need not be valid.
  static void fetch(const void* base, std::ptrdiff_t bytes) {
    const std::intptr_t address = reinterpret_cast<std::intptr_t>(base) + bytes;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address));
  }

  /// Crosses flat and element entries, as far as the start of their chunk. If it `LooksAhead`, it
  /// meanwhile fetches the cells that the chunk below will need.
  template <Cells Kind, bool LooksAhead>
  [[gnu::noinline]] Slot cross_scalars(Slot top) {
    constexpr std::ptrdiff_t kBytesToFetchAhead = 4096;
    const std::size_t below = Kind == Cells::any ? plan_.floor() - 1 : 0;
    const std::size_t stop = std::max(plan_.floor(), top - (top % TapeStorage::kChunkEntries)) - 1;
    const Entry* past = &storage_.entry(top) + 1;
    const Entry* ahead = LooksAhead ? &storage_.entry(top - TapeStorage::kChunkEntries) + 1 : past;
    Adjoints::Cell* const cells = adjoints_.cells();
    const bool marks = Kind == Cells::any && marks_scalars_;
    std::uint8_t* const reached = adjoints_.terms();
    std::size_t slot = top;
    // Most entries feed the next one down. Its adjoint stays in a register, which halves the
    // latency of a recurrence.
    double next = cells[slot - below].scalar;
    for (; slot != stop; --slot) {
      const Entry& entry = *--past;
      fetch(--ahead, -kBytesToFetchAhead);
      if constexpr (LooksAhead) {
        // In a simulation, operands lie a whole step back, where the processor would not guess.
        // Each half of a head is its cell's distance in bytes, but for the bits of the rule.
        static_assert(sizeof(Adjoints::Cell) == 1U << Entry::kRuleBits);
        const auto skipped = static_cast<std::ptrdiff_t>(below * sizeof(Adjoints::Cell));
        fetch(cells, ahead->head[0] - skipped);
        fetch(cells, ahead->head[1] - skipped);
      }
      const double g = std::exchange(next, cells[slot - 1 - below].scalar);
      const bool is_skipped = marks ? reached[slot - below] == 0 : kernels::rules::is_zero(g);
      if (Kind != Cells::flat && !entry.is_flat()) [[unlikely]] {
        if (entry.is_described()) {
          break;
        }
        if (!is_skipped) {
          add_element(entry.first(), entry.offset, g);
        }
        continue;
      }
      if (is_skipped) {
        continue;
      }
      double first = g * entry.partials[0];
      double second = g * entry.partials[1];
      if (std::isunordered(first, second)) [[unlikely]] {
        std::tie(first, second) = terms_with_care(entry, g);
      }
      const auto add = [&](std::size_t operand, double term, bool is_next) {
        if (Kind == Cells::any && operand <= below) {
          return;
        }
        double& sum = cells[operand - below].scalar;
        sum = is_next ? next += term : sum + term;
        if (marks) {
          reached[operand - below] = 1;
        }
      };
      // Each case has loads of its own, so that the processor can learn which follow a store.
      const std::size_t a = entry.first();
      const std::size_t b = entry.second();
      if (b == slot - 1) {
        add(a, first, a == b);
        add(b, second, true);
      } else if (a == slot - 1) {
        add(a, first, true);
        add(b, second, false);
      } else {
        add(a, first, false);
        add(b, second, false);
      }
    }
    return static_cast<Slot>(slot);
  }

  [[gnu::noinline]] static std::pair<double, double> terms_with_care(const Entry& entry, double g) {
    return {through_flat(entry, 0, g), through_flat(entry, 1, g)};
  }

  [[gnu::noinline, gnu::flatten]] void add_element(Slot slot, Index offset, double g) {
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

  static bool is_pointwise(const Record* record) {
    return record != nullptr && record->loops != nullptr && record->primitive != nullptr;
  }

  /// Crosses elementwise records, as far as the start of their chunk.
  [[gnu::noinline, gnu::flatten]] Slot cross_pointwise(Slot slot) {
    const Slot stop = std::max(plan_.floor(), slot - (slot % TapeStorage::kChunkEntries)) - 1;
    for (const Entry* past = &storage_.entry(slot) + 1; slot != stop; --slot) {
      Record* const record = (--past)->record();
      if (!is_pointwise(record)) {
        break;
      }
      if (adjoints_.has_array(slot)) {
        differentiate_pointwise(*record, adjoints_.total(slot, plan_.keeps(slot)), plan_,
                                adjoints_);
        finish(*record);
      }
    }
    return slot;
  }

  /// Calls `add(total, part, was_zero)` with a buffer that holds the slot's adjoint.
  template <class Add>
  void add_into(Slot slot, Tensor& gradient, const Add& add) {
    if (storage_.entry(slot).is_real_scalar()) {
      Array total = kernels::zeros(DType::float64, {});
      add(total, kernels::cast(take_value(gradient), DType::float64), true);
      adjoints_.add(slot, std::move(total));
    } else {
      const bool was_zero = !adjoints_.has_array(slot);
      const kernels::Borrowed total(adjoints_.own(slot));
      Array part = take_value(gradient);
      if (part.dtype() != total.dtype()) {
        part = kernels::cast(part, total.dtype());
      }
      add(total, part, was_zero);
    }
  }

  bool marks_scalars_;  ///< Whether a zero adjoint must be told from none.
  bool has_met_choice_ = false;
  Adjoints adjoints_;
};

}  // namespace

void sweep_in_place(const SweepRequest& request) {
  const Scope pause(Scope::Kind::pause);
  InPlaceSweep sweep(request);
  ReverseSweep::perform(sweep, request);
  sweep.deliver_numbers(request);
}

}  // namespace xtape::detail
