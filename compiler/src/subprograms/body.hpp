#pragma once

#include <xtape/detail/leaves.hpp>

#include "../arrays/executable.hpp"
#include "../backends/routine.hpp"

namespace xtape::detail {

/// A guard of a sub-program has failed. A replay that meets this is traced again.
struct PathError : TapeError {
  using TapeError::TapeError;
};

/// A sub-program: the step of a rolled loop, or a checkpoint's stretch. It has a compiled form, and
/// keeps its ops for the derivatives. Whatever runs it throws PathError if a guard fails.
class Body {
 public:
  explicit Body(std::unique_ptr<Program> program);

  /// False if its values are too large to compile.
  [[nodiscard]] bool can_run() const { return executable_ != nullptr; }
  /// Whether it would be compiled in the same way now.
  [[nodiscard]] bool suits_present_target() const;
  [[nodiscard]] const Program& traced() const { return *traced_; }
  [[nodiscard]] const Program& optimised() const { return *optimised_; }
  [[nodiscard]] const Executable& executable() const { return *executable_; }

  /// Runs it compiled.
  [[nodiscard]] std::vector<Tensor> call(std::span<const Tensor> arguments) const;

  // The rest run it by ops, so that tapes and tracers follow it.

  [[nodiscard]] std::vector<Tensor> step(std::span<const Tensor> arguments) const;
  /// The gradients of some arguments, for the cotangents of some results.
  [[nodiscard]] std::vector<Tensor> pull_back(std::span<const Tensor> arguments,
                                              std::span<const std::size_t> sources,
                                              std::span<const std::size_t> targets,
                                              std::span<const Tensor> weights) const;
  /// The results, and their tangents. Tangents come for one direction after another.
  [[nodiscard]] std::pair<std::vector<Tensor>, std::vector<Tensor>> push_forward(
      std::span<const Tensor> arguments, std::span<const Tangent> tangents) const;
  /// Over the first axis of the arguments that vary.
  [[nodiscard]] std::vector<Tensor> map(std::span<const Tensor> arguments,
                                        std::span<const std::uint8_t> varies) const;

 private:
  /// For a derivative. The ties of its ops have been seen to, when the body itself ran.
  [[nodiscard]] std::vector<Tensor> step_again(std::span<const Tensor> arguments) const;

  std::unique_ptr<Program> traced_;
  std::unique_ptr<Program> optimised_;
  std::unique_ptr<Executable> executable_;
  std::string_view instruction_set_;
  loops::InstructionSet emitted_;
};

/// The body for a program. Those of one form that a thread has made of late share theirs, and the
/// constants in which they differ are appended to `inputs`.
std::shared_ptr<const Body> body_for(std::unique_ptr<Program> program, std::vector<Tensor>& inputs);

/// A function on lists, in the form that `trace` takes. It refers to `f`.
LeafFunction on_leaves(const ListFunction& f);

/// For the trace of a rule, whose primitive has already met any error that the ops could throw.
void mark_as_repeated(Program& program);

/// Whether it is what a sweep gives an output that nothing used.
bool is_unreached(const Tensor& cotangent);

}  // namespace xtape::detail
