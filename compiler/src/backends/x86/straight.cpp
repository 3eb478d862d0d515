#include "../../loops/evaluate.hpp"
#include "selector.hpp"

// Straight code for a nest. It follows the System V convention. Its one argument is the frame,
// which it addresses from rbx.
namespace xtape::detail::loops {
namespace {

class StraightEmitter final : Selector {
 public:
  using Selector::kMostBytesForEach;

  StraightEmitter(const Nest& nest, std::span<const Function> functions, Code& code,
                  CodePages& pages)
      : Selector(pages), nest_(nest), functions_(functions), layout_(code.layout) {
    begin(nest, place_leaves(code.lanes), layout_, code.lanes, DType::float64);
  }

  /// Returns where the code starts, and where it ends.
  std::pair<std::size_t, std::size_t> run() {
    emit_thunks();
    const std::size_t start = enter();
    push(rbx);
    lea(rbx, ptr[rdi + (middle_ * lanes() * sizeof(double))]);
    for (Value v = 0; v < nest_.size(); ++v) {
      if (const Operation& operation = nest_.code[v]; !operation.operands().empty()) {
        registers().start(v);
        !is_call(operation.opcode) ? emit(operation)
        : is_scalar()              ? call_singly(operation)
                                   : call_in_lanes(operation);
        registers().finish();
      }
    }
    for (const Value result : nest_.results) {
      layout_.results.push_back(registers().in_frame(result));
    }
    vzeroupper();
    pop(rbx);
    ret();
    return {start, getSize()};
  }

 private:
  std::vector<Slot> place_leaves(std::size_t lane_count) {
    std::vector<Slot> slots = layout_.place_leaves(nest_);
    sign_ = layout_.size;
    layout_.constants.emplace_back(layout_.size++, -0.0);
    layout_.constants.emplace_back(layout_.size++, std::bit_cast<double>(kAllBits >> 1U));
    layout_.constants.emplace_back(layout_.size++, 0);  // Bitwise instructions read two doubles.
    // The slots that are used most follow, and those near rbx have shorter addresses.
    middle_ = layout_.size + (lane_count == kMostLanes ? 96 : 8 / static_cast<Slot>(lane_count));
    return slots;
  }

  Xbyak::Address at(Slot slot) override {
    const auto offset = (std::int64_t{slot} - middle_) * static_cast<std::int64_t>(lanes() * 8);
    return ptr[rbx + static_cast<std::size_t>(offset)];
  }
  Xbyak::Address sign_mask(bool is_inverted) override { return at(sign_ + (is_inverted ? 1 : 0)); }
  void load(int target, Slot source) override { read(target, at(source)); }
  void store(Slot target, int source) override { write(at(target), source); }

  /// Each function is reached through one jump. A direct call to that is short, and needs no
  /// prediction, of which a processor has too few for thousands of indirect calls.
  void emit_thunks() {
    for (const Function& function : functions_) {
      thunks_.push_back(getCurr());
      if (is_scalar()) {
        mov(rax, function.binary != nullptr ? reinterpret_cast<std::uintptr_t>(function.binary)
                                            : reinterpret_cast<std::uintptr_t>(function.ternary));
      } else {
        vzeroupper();
        mov(rdi, reinterpret_cast<std::uintptr_t>(&function));
        mov(esi, lanes());
        mov(rax, reinterpret_cast<std::uintptr_t>(call_on_lanes));
      }
      jmp(rax);
    }
  }

  void call_singly(const Operation& operation) {
    const std::span<const Value> operands = operation.operands();
    // The first may come from a register, where moving it can overwrite no other.
    const int first = registers().holds(operands[0]) ? registers().in_register(operands[0]) : -1;
    for (const Value operand : operands.subspan(1)) {
      registers().in_frame(operand);
    }
    registers().clear();
    if (first > 0) {
      vmovapd(xmm0, vector(first));
    }
    for (int k = first < 0 ? 0 : 1; k < std::ssize(operands); ++k) {
      load(k, registers().in_frame(operands[k]));
    }
    call(thunks_[operation.function]);
    registers().define_in(0);
  }

  void call_in_lanes(const Operation& operation) {
    const std::span<const Value> operands = operation.operands();
    for (std::size_t k = 0; const Xbyak::Reg64& pointer : {rcx, r8, r9}) {
      k < operands.size() ? lea(pointer, at(registers().in_frame(operands[k]))) : mov(pointer, rcx);
      ++k;
    }
    registers().clear();
    lea(rdx, at(registers().define_in_frame()));
    call(thunks_[operation.function]);
  }

  const Nest& nest_;
  std::span<const Function> functions_;
  Layout& layout_;
  Slot sign_ = 0;    ///< It holds the sign bit, and the next all the other bits.
  Slot middle_ = 0;  ///< The slot that rbx points to.
  std::vector<const void*> thunks_;
};

class MachineCode final : public Code {
 public:
  MachineCode(const Nest& nest, InstructionSet set, bool in_lanes)
      : Code(name_of(in_lanes ? set : InstructionSet::avx2), !in_lanes                     ? 1
                                                             : set == InstructionSet::avx2 ? 4
                                                                                           : 8),
        functions_(nest.functions),
        pages_((nest.size() + functions_.size() + 4) * StraightEmitter::kMostBytesForEach) {
    if (pages_.data() != nullptr) {
      const auto [start, end] = StraightEmitter(nest, functions_, *this, pages_).run();
      entry_ = pages_.seal(end) ? reinterpret_cast<Entry>(pages_.data() + start) : nullptr;
    }
  }

  [[nodiscard]] bool can_run() const { return entry_ != nullptr; }
  void run(double* frame) const override { entry_(frame); }

 private:
  using Entry = void (*)(double* frame);

  std::vector<Function> functions_;
  CodePages pages_;
  Entry entry_ = nullptr;
};

}  // namespace

std::unique_ptr<Code> emit_x86(const Nest& nest, InstructionSet set, bool in_lanes) {
  auto code = std::make_unique<MachineCode>(nest, set, in_lanes);
  return code->can_run() ? std::move(code) : nullptr;
}

}  // namespace xtape::detail::loops
