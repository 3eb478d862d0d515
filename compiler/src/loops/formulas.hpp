#pragma once

#include <xtape/detail/lowering.hpp>

#include "nest.hpp"

namespace xtape::detail::loops {

/// Whose `exp` and `sin` exact code calls: those of single numbers, or those of arrays.
enum class Library : std::uint8_t { scalars, arrays };

/// Appends the operations for what ops compute.
class Formulas {
 public:
  Formulas(Nest& nest, Library library) : nest_(nest), library_(library) {}

  Value constant(double number) { return nest_.append(Operation::constant(number)); }
  Value operation(Opcode opcode, Value a, Value b = 0, Value c = 0);

  /// A row of the elementwise table, on operands of `dtype`. A unary one ignores `b`.
  Value row(ScalarOp op, DType dtype, Value a, Value b);
  /// Whether an elementwise formula is a call, and not spelled out.
  [[nodiscard]] bool calls(const Lowering& lowering, DType dtype) const;
  /// An elementwise formula, with a result of `dtype`.
  Value formula(const Lowering& lowering, const char* name, bool is_derivative, DType dtype,
                std::span<const Value> x);
  /// To float64, float32 or bool.
  Value converted(Value x, DType dtype);

 private:
  Value call(const Function& function, Opcode opcode, Rigour rigour, std::array<Value, 3> operands);
  Value as_bool(Value mask);

  Nest& nest_;
  Library library_;
};

}  // namespace xtape::detail::loops
