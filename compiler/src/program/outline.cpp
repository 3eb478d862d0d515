#include <unordered_map>
#include <variant>
#include <xtape/ops/joins.hpp>

#include "block.hpp"

namespace xtape::detail {
namespace {

using Piece = std::variant<Instruction, std::unique_ptr<Block::Finished>>;

/// Cuts a program into blocks, and the instructions that stay as they are.
std::vector<Piece> pieces_of(const Program& program, bool in_lanes) {
  // A few ops on arrays take less time than to move their elements into a kernel and out again.
  constexpr std::size_t kFewestOnArrays = 8;
  const std::vector<Instruction>& all = program.instructions;
  Block block(program, in_lanes ? loops::Library::arrays : loops::Library::scalars);
  std::vector<Piece> pieces;
  std::vector<bool> is_taken(all.size());
  std::uint32_t first = 0;
  const auto end_block = [&](std::uint32_t end) {
    Block::Finished made = block.finish(end);
    if (made.arithmetic >= kFewestOnArrays || (made.has_scalar_ops && !in_lanes)) {
      pieces.emplace_back(std::make_unique<Block::Finished>(std::move(made)));
      first = end;
    }
    for (; first < end; ++first) {
      if (is_taken[first]) {
        pieces.emplace_back(all[first]);
      }
    }
  };
  for (std::uint32_t i = 0; i < all.size(); ++i) {
    is_taken[i] = block.take(all[i], i + 1);
    if (is_taken[i]) {
      continue;
    }
    // A view costs nothing and cannot fail, so it may go before the block and need not end it.
    if (program.lowering(all[i]).kind != Lowering::Kind::view ||
        block.sets(program.inputs(all[i])[0])) {
      end_block(i);
    }
    pieces.emplace_back(all[i]);
  }
  end_block(static_cast<std::uint32_t>(all.size()));
  return pieces;
}

/// Writes the pieces back as instructions. A kernel's outputs are new variables.
class Assembler {
 public:
  Assembler(Program& program, loops::Target target) : program_(program), target_(target) {}

  void operator()(const Instruction& instruction) { program_.instructions.push_back(instruction); }

  void operator()(std::unique_ptr<Block::Finished>& block) {
    pack_captures(*block);
    std::vector<loops::Port> inputs = ports_of(block->inputs);
    std::vector<loops::Port> outputs = ports_of(block->outputs);
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      renamed_[block->outputs[k]] = program_.add_variable(outputs[k].dtype, outputs[k].shape);
    }
    const Variable held = block->has_guards ? program_.add_variable(Tensor()) : kNoVariable;
    if (held != kNoVariable) {
      outputs.push_back({DType::float64, {}, 1});
    }
    program_.instructions.push_back(
        program_.call("kernel",
                      std::make_shared<loops::Kernel>(std::move(block->nest), std::move(inputs),
                                                      std::move(outputs), target_for(*block)),
                      block->inputs));
    if (held != kNoVariable) {
      program_.instructions.push_back(
          {.kind = Instruction::Kind::guard, .fields = {held, program_.add_constant(1.0)}});
    }
    block.reset();
  }

  void finish() { program_.rename(renamed_); }

 private:
  [[nodiscard]] std::vector<loops::Port> ports_of(std::span<const Variable> variables) const {
    std::vector<loops::Port> ports;
    for (const Variable v : variables) {
      ports.push_back({program_.type(v).dtype, program_.type(v).shape, program_.type(v).size});
    }
    return ports;
  }

  /// Machine code takes a page of its own, which thousands of tiny kernels are not worth.
  loops::Target target_for(const Block::Finished& block) {
    constexpr std::size_t kMostTinyKernels = 256;
    constexpr std::size_t kTiny = 32;
    const bool is_worth_it = block.arithmetic >= kTiny || ++tiny_kernels_ <= kMostTinyKernels;
    return {is_worth_it ? target_.set : loops::InstructionSet::none, target_.in_lanes};
  }

  /// A mapped function may capture thousands of a trace's scalars. They come in as one array.
  void pack_captures(Block::Finished& block) {
    std::vector<Tensor> captures;
    std::vector<Variable> inputs;
    std::vector<std::pair<bool, loops::Value>> places;
    for (const Variable v : block.inputs) {
      const Tensor* constant = program_.constant(v);
      const bool is_packed = constant != nullptr && handle_of(*constant).kind() == kInlineDouble;
      places.emplace_back(is_packed, is_packed ? captures.size() : inputs.size());
      is_packed ? captures.push_back(*constant) : inputs.push_back(v);
    }
    if (captures.empty()) {
      return;
    }
    for (loops::Operation& operation : block.nest.code) {
      if (auto& [array, offset, unused] = operation.fields;
          operation.opcode == loops::Opcode::input) {
        const auto [is_packed, place] = places[array];
        offset = is_packed ? place : offset;
        array = is_packed ? static_cast<loops::Value>(inputs.size()) : place;
      }
    }
    inputs.push_back(program_.add_constant(pack(captures)));
    block.inputs = std::move(inputs);
  }

  Program& program_;
  loops::Target target_;
  std::unordered_map<Variable, Variable> renamed_;
  std::size_t tiny_kernels_ = 0;
};

}  // namespace

void outline(Program& program, loops::Target target) {
  std::vector<Piece> pieces = pieces_of(program, target.in_lanes);
  program.instructions = std::vector<Instruction>();  // Frees them before the kernels are built.
  Assembler assembler(program, target);
  for (Piece& piece : pieces) {
    std::visit(assembler, piece);
  }
  assembler.finish();
}

}  // namespace xtape::detail
