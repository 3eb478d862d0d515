#pragma once

#include <span>
#include <xtape/detail/op.hpp>
#include <xtape/detail/thread_state.hpp>
#include <xtape/operand.hpp>

namespace xtape::detail {

class Primitive;
class Results;

/// For as long as it lives, each primitive that its thread runs goes through it, even those of a
/// sweep. It can tell values apart by their ids.
class Tracer {
 public:
  explicit Tracer(bool blinds_those_around = false) noexcept;
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  virtual ~Tracer();

  /// Runs a primitive, by way of `pass_on`.
  virtual Record* run(const Op& op, const Primitive& primitive, std::span<Operand> inputs,
                      Results& results) = 0;
  /// Code that is not an op has read the elements of `x`.
  virtual void note_read(const Tensor& /*x*/) {}
  /// A value has been given a second id.
  virtual void note_alias(Tag /*known*/, Tag /*alias*/) {}

  [[nodiscard]] Tracer* outer() const { return outer_; }

 protected:
  /// Hands a primitive to the tracer around this one, or else to the tape.
  Record* pass_on(const Op& op, const Primitive& primitive, std::span<Operand> inputs,
                  Results& results) const;

 private:
  Tracer* previous_;
  Tracer* outer_;  ///< The same, unless this one blinds it.
};

/// These tell each tracer of the thread.
void tell_tracers_of_read(const Tensor& x);
void tell_tracers_of_alias(Tag known, Tag alias);

/// Gives a value a new id, which stays the same value to any tracer.
inline void change_id(Handle& handle, Tag id) {
  if (handle.id() != 0 && thread_state.is_tracing()) [[unlikely]] {
    tell_tracers_of_alias(handle.id(), id);
  }
  handle.set_id(id);
}

/// The same value as a constant to the tape, but not to a tracer.
Tensor detached_in_trace(const Tensor& x);

}  // namespace xtape::detail
