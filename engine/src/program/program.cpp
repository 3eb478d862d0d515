#include "program.hpp"

#include <algorithm>
#include <xtape/kernels/fail.hpp>

namespace xtape::detail {

Program::~Program() {
  for (const Primitive* primitive : primitives_) {
    std::destroy_at(primitive);
  }
}

Variable Program::add_variable(const Tensor& model) {
  const auto next = static_cast<Variable>(variable_count());
  if (next == kNoVariable) {
    kernels::fail<TapeError>("a traced program holds at most 2^32 values");
  }
  if (next > 0 && type(next - 1).describes(model)) {
    type_numbers_.push_back(type_numbers_.back());
    return next;
  }
  auto [found, end] = types_by_size_.equal_range(model.size());
  found = std::find_if(found, end,
                       [&](const auto& known) { return types_[known.second].describes(model); });
  if (found == end) {
    found = types_by_size_.emplace(model.size(), types_.size());
    types_.push_back({model.dtype(), model.shape(), model.size()});
  }
  type_numbers_.push_back(found->second);
  return next;
}

void Program::add(Instruction instruction, std::span<const Variable> inputs) {
  instruction.first_operand = static_cast<std::uint32_t>(operands.size());
  instruction.input_count = static_cast<std::uint32_t>(inputs.size());
  instruction.first_output = static_cast<Variable>(variable_count() - instruction.output_count);
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  instructions.push_back(instruction);
}

void Program::add_call(const Op& op, const Primitive& primitive, std::span<const Variable> inputs,
                       std::size_t output_count) {
  primitives_.push_back(primitive.copy_into(arena_));
  add({op, primitives_.back(), 0, 0, 0, static_cast<std::uint32_t>(output_count)}, inputs);
}

void Program::add_guard(Variable read, Variable expected) {
  add({{"guard"}, nullptr, 0, 0, 0, 0}, std::array{read, expected});
}

bool Program::takes(std::span<const Tensor> given) const {
  return std::ranges::equal(arguments, given,
                            [this](Variable v, const Tensor& x) { return type(v).describes(x); });
}

std::vector<std::uint32_t> Program::last_uses() const {
  std::vector<std::uint32_t> last(variable_count());
  for (std::uint32_t number = 0; const Instruction& instruction : instructions) {
    ++number;
    for (const Variable input : inputs(instruction)) {
      last[input] = number;
    }
  }
  for (const Variable result : results) {
    last[result] = kNoVariable;
  }
  return last;
}

std::string Program::text() const {
  std::ostringstream out = kernels::plain_stream();
  const auto list = [&](std::span<const Variable> variables) {
    for (const char* separator = ""; const Variable v : variables) {
      out << std::exchange(separator, ", ");
      if (const auto constant = constants.find(v); constant == constants.end()) {
        out << '%' << v;
      } else if (type(v).shape.empty()) {
        out << constant->second;
      } else {
        out << "constant " << type(v).dtype << type(v).shape;
      }
    }
  };
  const auto declare = [&](Variable v) {
    out << '%' << v << ": " << type(v).dtype << type(v).shape << ' ';
  };
  for (const Variable argument : arguments) {
    declare(argument);
    out << "= argument\n";
  }
  for (const Instruction& instruction : instructions) {
    for (std::uint32_t k = 0; k < instruction.output_count; ++k) {
      declare(instruction.first_output + k);
    }
    out << (instruction.is_guard() ? "" : "= ") << instruction.op.name << '(';
    list(inputs(instruction));
    out << ")\n";
  }
  out << "return ";
  list(results);
  out << '\n';
  return std::move(out).str();
}

}  // namespace xtape::detail
