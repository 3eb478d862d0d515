#pragma once

#include <functional>
#include <memory>
#include <xtape/kernels/loops.hpp>

#include "../backends/spares.hpp"
#include "../program/program.hpp"

namespace xtape::detail {

/// The number of a contiguous block of elements in a compiled program.
using BufferId = std::uint32_t;

/// Where a buffer lies: in block 0, the workspace, if it is small; or else in a block of its own.
struct Address {
  std::uint32_t block = 0;
  std::uint32_t offset = 0;  ///< In bytes.
};

/// Some elements of a buffer, as an array.
struct View {
  BufferId buffer;
  DType dtype;
  Index offset;  ///< In elements.
  Shape shape;
  Dims strides;
};

/// One step of a compiled program.
struct Step {
  enum class Code : std::uint8_t {
    loop,      ///< The loop call of this `number`.
    task,      ///< The task of this `number`.
    allocate,  ///< The block of this `number`, for `size` elements of `dtype`.
    release,
  };

  Code code;
  DType dtype = DType::float64;
  std::uint32_t number = 0;
  std::uint32_t size = 0;
};

/// A loop over a few adjacent elements.
struct LoopCall {
  kernels::Loop loop;
  std::uint32_t count;
  std::uint16_t repeated;
  std::uint16_t input_count;
  Address out;
  std::array<Address, kernels::kMaxLoopInputs> inputs;
};

class Executable;

/// The memory of one run, which serves later runs too.
class Frame {
 public:
  explicit Frame(const Executable& executable);

  [[nodiscard]] std::byte* data(Address address) const {
    return starts_[address.block] + address.offset;
  }
  [[nodiscard]] std::byte* data(BufferId buffer) const { return data(homes_[buffer]); }
  /// It may show the workspace, and so must not outlast the step.
  [[nodiscard]] kernels::Array array(const View& view) const;
  /// The same value, for keeps.
  [[nodiscard]] Tensor result(const View& view) const;
  /// Gives a whole buffer the elements of `value`, which it shares only unless `will_change`.
  void set(BufferId buffer, Tensor value, bool will_change);
  /// Takes the array of a buffer that has a block of its own.
  kernels::Array take(BufferId buffer) { return std::move(blocks_[homes_[buffer].block]); }

 private:
  friend Executable;

  void hold(std::uint32_t block, kernels::Array array);

  std::span<const Address> homes_;
  std::vector<kernels::Array> blocks_;
  std::vector<std::byte*> starts_;
  std::array<kernels::Array, kernels::kDTypeCount> workspace_as_;
};

/// A step with enough work to bear the cost of generality. It returns false if a guard fails, or a
/// result has another shape than in the trace.
using Task = std::function<bool(Frame&)>;

/// A program as steps over planned memory. Threads may run it at the same time.
class Executable {
 public:
  /// The largest value that an `Address` can reach into.
  static constexpr Index kMostElements = Index{1} << 27;

  /// Appends the results. Returns false if the program does not hold for these arguments.
  bool run(std::span<const Tensor> given, kernels::PoolVector<Tensor>& found) const;

  std::vector<Step> steps;
  std::vector<LoopCall> loops;
  std::vector<Task> tasks;
  std::vector<Address> homes;  ///< For each buffer.
  std::vector<std::pair<BufferId, Tensor>> constants;
  std::vector<BufferId> arguments;
  std::vector<View> results;
  std::size_t workspace_bytes = 0;
  std::uint32_t block_count = 1;
  std::uint32_t first_changing_block = 1;  ///< Those before it hold constants.

 private:
  bool run_steps(Frame& frame) const;

  mutable Spares<Frame> frames_;
};

/// Lowers a program whose scalar code is outlined. The result refers to its primitives and kernels,
/// and is null if the values are too large.
std::unique_ptr<Executable> make_executable(const Program& program);

}  // namespace xtape::detail
