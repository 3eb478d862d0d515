#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>
#include <xtape/detail/primitive.hpp>

namespace xtape::detail {

/// The number of a value in a program. Each is set once.
using Variable = std::uint32_t;
inline constexpr Variable kNoVariable = std::numeric_limits<Variable>::max();

struct ValueType {
  DType dtype;
  Shape shape;
  Index size;

  [[nodiscard]] bool describes(const Tensor& x) const {
    return x.dtype() == dtype && x.shape() == shape;
  }
  [[nodiscard]] bool is_double() const { return dtype == DType::float64 && shape.empty(); }
};

/// A call of a primitive, or else a guard: what follows holds only if its two inputs have the same
/// bits.
struct Instruction {
  Op op;
  const Primitive* primitive;
  std::uint32_t first_operand;
  std::uint32_t input_count;
  Variable first_output;
  std::uint32_t output_count;

  [[nodiscard]] bool is_guard() const { return primitive == nullptr; }
};

/// What a function computed from its arguments, for as long as its guards hold.
class Program {
 public:
  Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  /// A variable for values of the dtype and shape of `model`.
  Variable add_variable(const Tensor& model);
  /// Appends a call, whose outputs are the variables that were added last.
  void add_call(const Op& op, const Primitive& primitive, std::span<const Variable> inputs,
                std::size_t output_count);
  void add_guard(Variable read, Variable expected);

  [[nodiscard]] std::size_t variable_count() const { return type_numbers_.size(); }
  [[nodiscard]] const ValueType& type(Variable v) const { return types_[type_numbers_[v]]; }
  [[nodiscard]] bool have_same_type(Variable a, Variable b) const {
    return type_numbers_[a] == type_numbers_[b];
  }
  [[nodiscard]] std::span<const Variable> inputs(const Instruction& instruction) const {
    return {operands.data() + instruction.first_operand, instruction.input_count};
  }
  /// Whether the arguments have the dtypes and shapes of those that were traced.
  [[nodiscard]] bool takes(std::span<const Tensor> given) const;
  /// For each variable, the number of the last instruction that reads it, counted from 1. That of a
  /// result is past them all, and that of an unread one is 0.
  [[nodiscard]] std::vector<std::uint32_t> last_uses() const;

  /// A line for each instruction.
  [[nodiscard]] std::string text() const;

  std::vector<Variable> arguments;
  std::unordered_map<Variable, Tensor> constants;
  std::vector<Instruction> instructions;
  std::vector<Variable> operands;
  std::vector<Variable> results;
  /// False if to run the instructions is not all that `f` must do: it communicated, say.
  bool is_replayable = true;
  /// Whether a tape around the trace would have recorded a rule that may hold values of its own.
  bool has_attached_rules = false;

 private:
  void add(Instruction instruction, std::span<const Variable> inputs);

  Arena arena_;
  std::vector<const Primitive*> primitives_;
  std::vector<ValueType> types_;
  std::unordered_multimap<Index, std::uint32_t> types_by_size_;
  std::vector<std::uint32_t> type_numbers_;
};

}  // namespace xtape::detail
