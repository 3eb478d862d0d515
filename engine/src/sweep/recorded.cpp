#include <optional>
#include <vector>
#include <xtape/detail/primitives.hpp>
#include <xtape/detail/unrecorded.hpp>
#include <xtape/kernels/copy.hpp>
#include <xtape/ops/conversions.hpp>
#include <xtape/ops/creation.hpp>
#include <xtape/ops/elementwise.hpp>

#include "sweep.hpp"

namespace xtape::detail {
namespace {

class RecordedSweep final : public Sweep {
 public:
  explicit RecordedSweep(const SweepRequest& request) : Sweep(request), adjoints_(plan_.size()) {}

  void add_slice(std::size_t input, const kernels::Window& window, Tensor gradient) override {
    if (wants(input)) {
      add_to_window(slot_of_input(input), window, std::move(gradient));
    }
  }

  void add_at(std::size_t input, const kernels::Rows& rows, Tensor gradient) override {
    if (wants(input)) {
      Tensor& sum = total(slot_of_input(input));
      const Tensor updates = cast(gradient, sum.dtype());
      sum = add_rows(std::move(sum), rows, updates);
    }
  }

  void add_except(std::size_t input, const kernels::Window& window, Tensor gradient) override {
    if (wants(input)) {
      write_window(gradient, window, 0.0);
      accumulate(slot_of_input(input), std::move(gradient));
    }
  }

 private:
  friend Sweep;

  [[nodiscard]] bool is_reached(Slot slot) const override {
    return adjoints_[slot - plan_.floor()].has_value();
  }

  Tensor adjoint(Slot slot, bool keep) override {
    return keep ? total(slot) : std::move(total(slot));
  }

  void accumulate(Slot slot, Tensor gradient) override {
    const Entry& entry = session_.entry(slot);
    gradient = cast(sum_to(gradient, entry.shape()), entry.dtype());
    if (is_reached(slot)) {
      total(slot) += std::move(gradient);
    } else {
      adjoints_[slot - plan_.floor()] = std::move(gradient);
    }
  }

  Slot pass_down(Slot slot) override {
    for (; slot >= plan_.floor() && session_.entry(slot).record() == nullptr; --slot) {
      const Entry& entry = session_.entry(slot);
      if (entry.is_described() || !is_reached(slot)) {
        continue;
      }
      if (entry.is_flat()) {
        pass_flat(slot, entry.first(), entry.partials[0], is_closed_gate(entry, 0));
        pass_flat(slot, entry.second(), entry.partials[1], is_closed_gate(entry, 1));
      } else if (plan_.wants(entry.first())) {
        const Dims at = kernels::unravel(entry.offset, session_.entry(entry.first()).shape());
        add_to_window(entry.first(), kernels::Window::element(at), total(slot));
      }
    }
    return slot;
  }

  /// A flat entry's partial is a plain number, whose own derivative is lost.
  void pass_flat(Slot slot, Slot operand, double partial, bool closed) {
    if (!plan_.wants(operand)) {
      return;
    }
    Tensor cause;
    handle_of(cause).set_id(session_.id_of(slot));
    Tensor slope = partial;
    mark_unrecorded({&slope, 1}, cause,
                    "gradient: a scalar op ran while only one Tape was open, and so has no higher "
                    "derivative; open the inner Tape before it");
    accumulate(operand, closed ? mul_no_nan(slope, total(slot)) : mul_no_nan(total(slot), slope));
  }

  void add_to_window(Slot slot, const kernels::Window& window, Tensor gradient) {
    Tensor& sum = total(slot);
    add_window(sum, window, cast(std::exchange(gradient, {}), sum.dtype()));
  }

  /// The slot's adjoint, which starts as zeros.
  Tensor& total(Slot slot) {
    std::optional<Tensor>& sum = adjoints_[slot - plan_.floor()];
    const Entry& entry = session_.entry(slot);
    return sum ? *sum : sum.emplace(kernels::zeros(entry.dtype(), entry.shape()));
  }

  std::vector<std::optional<Tensor>> adjoints_;
};

}  // namespace

void sweep_recorded(const SweepRequest& request) { Sweep::perform<RecordedSweep>(request); }

}  // namespace xtape::detail
