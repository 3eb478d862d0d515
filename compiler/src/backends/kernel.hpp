#pragma once

#include <mutex>

#include "code.hpp"
#include "spares.hpp"

namespace xtape::detail::loops {

/// How nests are to run.
struct Target {
  InstructionSet set = InstructionSet::none;
  bool in_lanes = false;  ///< Whether on many examples at once.

  /// The instruction set of the arrays' loops, unless `XTAPE_COMPILE` asks for the interpreter.
  static Target present(bool in_lanes);
};

/// An input or an output of a kernel, for one example: a contiguous array of float64, float32 or
/// bool.
struct Port {
  DType dtype;
  Shape shape;
  Index size;
};

/// A nest, optimised and ready to run on arrays. Threads may run it at the same time.
class Kernel {
 public:
  /// The nest's results are the elements of the outputs, in order.
  Kernel(Nest nest, std::vector<Port> input_ports, std::vector<Port> output_ports, Target target);

  /// For a kernel that is not in lanes.
  void run(const void* const* from, void* const* to) const;
  /// For one that is. An output has `count` examples, and so has an input that `varies`.
  void run_in_lanes(Index count, const void* const* from, const std::uint8_t* varies,
                    void* const* to) const;

  [[nodiscard]] const Nest& nest() const { return nest_; }
  /// What runs it.
  [[nodiscard]] const std::string& back_end() const { return first_try_.code->name; }

  const std::vector<Port> inputs;
  const std::vector<Port> outputs;

 private:
  struct Variant {
    std::unique_ptr<Code> code;
    mutable Spares<kernels::Array> frames;
  };
  class Runner;

  [[nodiscard]] std::unique_ptr<Code> code_for(Nest& nest) const;
  [[nodiscard]] const Variant& with_zero_tests() const;

  Nest nest_;
  Target target_;
  bool lacks_zero_tests_ = false;
  Variant first_try_;
  mutable std::once_flag has_second_try_;
  mutable Variant second_try_;
};

}  // namespace xtape::detail::loops
