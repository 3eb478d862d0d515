#pragma once

#include <mutex>

#include "code.hpp"
#include "spares.hpp"

namespace xtape::detail::loops {

/// Straight code, optimised. Its ports are those of one example.
class Kernel final : public Routine {
 public:
  /// The nest's results are the elements of the outputs, in order.
  Kernel(Nest nest, std::vector<Port> input_ports, std::vector<Port> output_ports, Target target);

  /// For a kernel that is not in lanes.
  void run(std::byte* const* arrays) const override;
  /// For one that is. An output has `count` examples, and so has an input that `varies`.
  void run_in_lanes(Index count, std::byte* const* from, const std::uint8_t* varies,
                    std::byte* const* to) const;

  [[nodiscard]] std::string text() const override;
  [[nodiscard]] const Nest& nest() const { return nest_; }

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
