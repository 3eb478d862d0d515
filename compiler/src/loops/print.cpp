#include <xtape/kernels/fail.hpp>

#include "loop_nest.hpp"

namespace xtape::detail::loops {

std::string to_text(const Nest& nest, std::string_view indent) {
  constexpr std::array<const char*, kOpcodeCount> kNames{
      "input",   "constant", "copy",      "neg",     "abs",        "sqrt",      "floor",  "ceil",
      "round",   "narrow",   "call",      "add",     "sub",        "mul",       "div",    "larger",
      "smaller", "equal",    "not_equal", "less",    "less_equal", "same_bits", "either", "keep",
      "drop",    "call",     "mul_add",   "mul_sub", "sub_mul",    "select",    "call"};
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

std::string to_text(const LoopNest& nest, std::string_view indent) {
  std::ostringstream out = kernels::plain_stream();
  const auto describe = [&](const char* verb, std::size_t number, const Access& access) {
    out << indent << "  " << verb << ' ' << number << ": array " << access.array << " from "
        << access.offset << " by " << access.strides;
    access.row ? out << ", plus " << access.row_stride << " for each of row " << *access.row << '\n'
               : out << '\n';
  };
  out << indent << "for " << nest.extents << '\n';
  for (std::size_t k = 0; k < nest.rows.size(); ++k) {
    describe("row", k, nest.rows[k]);
  }
  for (std::size_t k = 0; k < nest.reads.size(); ++k) {
    describe("read", k, nest.reads[k]);
  }
  out << to_text(nest.body, std::string(indent) + "  ");
  for (std::size_t k = 0; k < nest.writes.size(); ++k) {
    describe(nest.writes[k].adds ? "add" : "write", k, nest.writes[k].to);
  }
  return std::move(out).str();
}

}  // namespace xtape::detail::loops
