#include <xtape/detail/tracer.hpp>

#include "observation.hpp"

namespace xtape::detail {

Tracer::Tracer(bool blinds_those_around) noexcept
    : previous_(std::exchange(thread_state.innermost_tracer, this)),
      outer_(blinds_those_around ? nullptr : previous_) {
  refresh_thread_state();
}

Tracer::~Tracer() {
  thread_state.innermost_tracer = previous_;
  refresh_thread_state();
}

Record* Tracer::pass_on(const Op& op, const Primitive& primitive, std::span<Operand> inputs,
                        Results& results) const {
  return outer_ != nullptr ? outer_->run(op, primitive, inputs, results)
                           : run_and_record(op, primitive, inputs, results);
}

Record* trace_and_record(const Op& op, const Primitive& primitive, std::span<Operand> inputs,
                         Results& results) {
  return thread_state.is_tracing()
             ? thread_state.innermost_tracer->run(op, primitive, inputs, results)
             : run_and_record(op, primitive, inputs, results);
}

void tell_tracers_of_read(const Tensor& x) {
  for (Tracer* tracer = thread_state.innermost_tracer; tracer != nullptr;
       tracer = tracer->outer()) {
    tracer->note_read(x);
  }
}

void tell_tracers_of_alias(Tag known, Tag alias) {
  for (Tracer* tracer = thread_state.innermost_tracer; tracer != nullptr;
       tracer = tracer->outer()) {
    tracer->note_alias(known, alias);
  }
}

Tensor detached_in_trace(const Tensor& x) {
  Operand input(x);
  Results results;
  trace_and_record({"stop_gradient", SweepPolicy::none}, PrimitiveOf(Identity()), {&input, 1},
                   results);
  return results.take_one();
}

}  // namespace xtape::detail
