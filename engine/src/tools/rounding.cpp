#include <cmath>
#include <xtape/detail/apply.hpp>
#include <xtape/detail/rounding.hpp>
#include <xtape/detail/tie_verification.hpp>
#include <xtape/ops.hpp>

namespace xtape::detail {
namespace {

/// Numbers in [-1, 1] without a pattern, in the shape and precision of `model`.
Tensor scattered_like(const Tensor& model, Index& draws) {
  const auto first =
      static_cast<double>(std::exchange(draws, (draws + model.size()) % 1'000'000 + 1));
  const Tensor counts =
      model.rank() == 0 ? Tensor(first) : reshape(first + arange(model.size()), model.shape());
  return cast(cos(square(counts)), kernels::real_part(model.dtype()));
}

/// Multiplies each recorded result by 1 + tw, where `t` is zero and tracked.
class Roughening final : public Tracer {
 public:
  Roughening(const Tensor& t, Index& draws) : t_(t), draws_(draws) {}

  Tensor roughened(const Tensor& y, double relative_error = 0) {
    const Setting busy(is_busy_, true);
    const double roundings = 1 + (relative_error / kernels::epsilon_of(y.dtype()));
    return is_real(y.dtype())
               ? y * (1 + (cast(t_ * roundings, y.dtype()) * scattered_like(y, draws_)))
               : y;
  }

 private:
  Record* run(const Op& op, const Primitive& primitive, std::span<Operand> inputs,
              Results& results) override {
    Record* record = hand_on(op, primitive, inputs, results);
    const Primitive::Properties properties = primitive.properties();
    if (record != nullptr && !is_busy_ && !properties.moves &&
        primitive.changed_window() == nullptr) {
      std::ranges::transform(results.all(), results.all().begin(), [&](const Tensor& y) {
        return roughened(y, properties.relative_error);
      });
    }
    return record;
  }

  const Tensor& t_;
  Index& draws_;
  bool is_busy_ = false;
};

}  // namespace

Tensor sensitivity_to_rounding(const Function& f, const Tensor& x, int trials) {
  Index draws = 0;
  const auto rough = [&](const Tensor& t) {
    Roughening roughening(t, draws);
    return f(roughening.roughened(x));
  };
  Tensor largest;
  for (int i = 0; i < trials; ++i) {
    const Tensor change = abs(jvp(with_ties_set_aside(rough), 0.0, 1.0));
    largest = maximum(largest, where(isfinite(change), change, 0.0));
  }
  return largest;
}

Record* Jitter::run(const Op& op, const Primitive& primitive, std::span<Operand> inputs,
                    Results& results) {
  for (Operand& input : inputs.first(primitive.properties().rounds_as_whole ? inputs.size() : 0)) {
    if (is_floating(input->dtype())) {
      Tensor changed = peek(*input);
      changed *= 1 + (scattered_like(changed, draws_) * (4 * kernels::epsilon_of(changed.dtype())));
      handle_of(changed).set_id(handle_of(*input).id());
      input.replace(std::move(changed));
    }
  }
  return hand_on(op, primitive, inputs, results);
}

}  // namespace xtape::detail
