#include "effects.hpp"

#include <xtape/detail/apply.hpp>

namespace xtape::detail {
namespace {

class EffectTracer final : public Tracer {
 public:
  explicit EffectTracer(Trace& found) : Tracer({.takes_scalars = true}), found_(found) {}

 private:
  Record* run(const Op& op, const Primitive& primitive, std::span<Operand> inputs,
              Results& results) override {
    if (op.policy == SweepPolicy::collective) {
      note_effect("it communicates with other processes");
    }
    return hand_on(op, primitive, inputs, results);
  }

  void note_effect(const char* what) override {
    if (!found_.obstacle) {
      found_.obstacle = {what, CallSite()};
    }
  }

  Trace& found_;
};

}  // namespace

Trace run_noting_effects(const LeafFunction& f, std::span<const Tensor> arguments) {
  Trace found;
  EffectTracer tracer(found);  // NOLINT(misc-const-correctness): the ops call it.
  found.results = f(arguments);
  return found;
}

}  // namespace xtape::detail
