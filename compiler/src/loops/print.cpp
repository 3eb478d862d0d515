#include <xtape/kernels/fail.hpp>

#include "nest.hpp"

namespace xtape::detail::loops {

std::string to_text(const Nest& nest, std::string_view indent) {
  constexpr std::array<const char*, kOpcodeCount> kNames{
      "input",  "constant",  "neg",     "abs",        "sqrt",      "floor",  "ceil",   "round",
      "narrow", "call",      "add",     "sub",        "mul",       "div",    "larger", "smaller",
      "equal",  "not_equal", "less",    "less_equal", "same_bits", "either", "keep",   "drop",
      "call",   "mul_add",   "mul_sub", "sub_mul",    "select",    "call"};
  constexpr std::array<const char*, 4> kRigours{"", " loose", " zero_if_first", " zero_if_either"};
  std::ostringstream out = kernels::plain_stream();
  const auto list = [&](std::span<const Value> values) {
    for (const char* separator = ""; const Value v : values) {
      out << std::exchange(separator, ", ");
      nest.code[v].opcode == Opcode::constant ? out << nest.code[v].number() : out << '%' << v;
    }
  };
  for (Value v = 0; v < nest.size(); ++v) {
    const Operation& operation = nest.code[v];
    if (operation.opcode == Opcode::input) {
      out << indent << '%' << v << " = input " << operation.fields[0] << '[' << operation.fields[1]
          << "]\n";
    } else if (operation.opcode != Opcode::constant) {
      out << indent << '%' << v << " = "
          << (is_call(operation.opcode) ? nest.functions[operation.function].name
                                        : kNames[static_cast<std::size_t>(operation.opcode)])
          << '(';
      list(operation.operands());
      out << ')' << kRigours[static_cast<std::size_t>(operation.rigour)] << '\n';
    }
  }
  out << indent << "yield ";
  list(nest.results);
  out << '\n';
  return std::move(out).str();
}

}  // namespace xtape::detail::loops
