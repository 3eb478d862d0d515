#include "code.hpp"

// Straight x86-64 code for a nest: an instruction or two for each operation, on the low lane of 16
// registers, or on all lanes of 16 (AVX2) or 32 (AVX-512). It follows the System V convention. Its
// one argument is the frame, which it addresses from rbx.
//
// Read `Emitter::emit` first: it has a case for each opcode. Above it are the shapes that those
// cases share, and below it the calls.
#ifdef XTAPE_HAS_XBYAK

// Under another name, none of Xbyak's inline functions can merge with those of a user's own copy.
#define Xbyak XtapeXbyak  // NOLINT(readability-identifier-naming)
#define XBYAK_NO_OP_NAMES
#include <xbyak/xbyak.h>

#include "../loops/evaluate.hpp"
#include "code_pages.hpp"
#include "registers.hpp"

namespace xtape::detail::loops {
namespace {

using Xbyak::Xmm;
using Source = Xbyak::Operand;

class Emitter final : Xbyak::CodeGenerator, Registers::Moves {
 public:
  Emitter(const Nest& nest, std::span<const Function> functions, Code& code, CodePages& pages)
      : CodeGenerator(pages.size(), pages.data()),
        nest_(nest),
        functions_(functions),
        layout_(code.layout),
        lanes_(code.lanes),
        registers_(nest, place_leaves(), layout_, has_mask_registers() ? 32 : 16, *this) {}

  /// Returns where the code starts, and where it ends.
  std::pair<std::size_t, std::size_t> run() {
    emit_thunks();
    const std::size_t start = getSize();
    db(0xFA1E0FF3, 4);  // endbr64, for processors that check indirect calls.
    push(rbx);
    lea(rbx, ptr[rdi + (middle_ * lanes_ * sizeof(double))]);
    for (Value v = 0; v < nest_.size(); ++v) {
      if (!nest_.code[v].operands().empty()) {
        registers_.start(v);
        emit(nest_.code[v]);
        registers_.finish();
      }
    }
    for (const Value result : nest_.results) {
      layout_.results.push_back(registers_.in_frame(result));
    }
    vzeroupper();
    pop(rbx);
    ret();
    return {start, getSize()};
  }

 private:
  using Binary = void (CodeGenerator::*)(const Xmm&, const Source&, const Source&);
  using Fused = void (CodeGenerator::*)(const Xmm&, const Xmm&, const Source&);

  [[nodiscard]] bool is_scalar() const { return lanes_ == 1; }
  [[nodiscard]] bool has_mask_registers() const { return lanes_ == 8; }

  std::vector<Slot> place_leaves() {
    std::vector<Slot> slots = layout_.place_leaves(nest_);
    sign_ = layout_.size;
    layout_.constants.emplace_back(layout_.size++, -0.0);
    layout_.constants.emplace_back(layout_.size++, std::bit_cast<double>(kAllBits >> 1U));
    layout_.constants.emplace_back(layout_.size++, 0);  // Bitwise instructions read two doubles.
    // The slots that are used most follow, and those near rbx have shorter addresses.
    middle_ = layout_.size + (has_mask_registers() ? 96 : 8 / static_cast<Slot>(lanes_));
    return slots;
  }

  [[nodiscard]] Xmm vector(int number) const { return vector(number, lanes_); }
  static Xmm vector(int number, std::size_t lanes) {
    return {lanes == 8 ? Source::ZMM : lanes == 4 ? Source::YMM : Source::XMM, number};
  }
  [[nodiscard]] Xbyak::Address at(Slot slot) const {
    const auto offset = (std::int64_t{slot} - middle_) * static_cast<std::int64_t>(lanes_ * 8);
    return ptr[rbx + static_cast<std::size_t>(offset)];
  }

  void load(int target, Slot source) override {
    is_scalar() ? vmovsd(vector(target), at(source)) : vmovapd(vector(target), at(source));
  }
  void store(Slot target, int source) override {
    is_scalar() ? vmovsd(at(target), vector(source)) : vmovapd(at(target), vector(source));
  }

  Xmm in_register(Value v) { return vector(registers_.in_register(v)); }
  Xmm define() { return vector(registers_.define()); }

  /// Calls `use` with a register or an address. A value that is soon read again is worth a load.
  template <class Use>
  void with_source(Value v, const Use& use) {
    constexpr Value kSoon = 8;
    registers_.holds(v) || registers_.distance_to_next_use(v) < kSoon
        ? use(in_register(v))
        : use(at(registers_.in_frame(v)));
  }

  /// The last operand of an instruction may lie in memory.
  void put_absent_last(Value& a, Value& b) const {
    if (!registers_.holds(a) && (registers_.holds(b) || registers_.distance_to_next_use(b) <
                                                            registers_.distance_to_next_use(a))) {
      std::swap(a, b);
    }
  }

  void binary(Binary scalar, Binary packed, Value a, Value b) {
    const Xmm first = in_register(a);
    with_source(b, [&](const Source& second) {
      (this->*(is_scalar() ? scalar : packed))(define(), first, second);
    });
  }

  /// Both are loaded, since a wide read of a number that was just stored would stall.
  void bitwise(Binary instruction, Value a, Value b) {
    const Xmm first = in_register(a);
    const Xmm second = in_register(b);
    (this->*instruction)(define(), first, second);
  }

  void compare(Opcode opcode, Value a, Value b) {
    // The predicates of vcmppd.
    const std::uint8_t predicate = opcode == Opcode::equal       ? 0
                                   : opcode == Opcode::not_equal ? 4
                                   : opcode == Opcode::less      ? 1
                                                                 : 2;
    const bool is_of_bits = opcode == Opcode::same_bits;
    const Xmm first = in_register(a);
    const auto use = [&](const Source& second) {
      const Xmm y = define();
      if (has_mask_registers()) {
        is_of_bits ? vpcmpeqq(k1, first, second) : vcmppd(k1, first, second, predicate);
        vpmovm2q(y, k1);
      } else if (is_of_bits) {
        vpcmpeqq(y, first, second);
      } else {
        is_scalar() ? vcmpsd(y, first, second, predicate) : vcmppd(y, first, second, predicate);
      }
    };
    is_of_bits ? use(in_register(b)) : with_source(b, use);
  }

  void select(Value mask, Value a, Value b) {
    const Xmm holds = in_register(mask);
    const Xmm chosen = in_register(a);
    const Xmm otherwise = in_register(b);
    const Xmm y = define();
    if (has_mask_registers()) {
      vpmovq2m(k1, holds);
      vblendmpd(y | k1, otherwise, chosen);
    } else {
      vblendvpd(y, otherwise, chosen, holds);
    }
  }

  /// A fused instruction overwrites an operand, so one that dies is best.
  void fused(Opcode opcode, Value a, Value b, Value c) {
    using G = CodeGenerator;
    // For each opcode, packed and scalar: y = y b + c, y = a y + c with c in memory, y = a b + y.
    static constexpr std::array<std::array<Fused, 3>, 6> kForms{
        {{&G::vfmadd132pd, &G::vfmadd213pd, &G::vfmadd231pd},
         {&G::vfmadd132sd, &G::vfmadd213sd, &G::vfmadd231sd},
         {&G::vfmsub132pd, &G::vfmsub213pd, &G::vfmsub231pd},
         {&G::vfmsub132sd, &G::vfmsub213sd, &G::vfmsub231sd},
         {&G::vfnmadd132pd, &G::vfnmadd213pd, &G::vfnmadd231pd},
         {&G::vfnmadd132sd, &G::vfnmadd213sd, &G::vfnmadd231sd}}};
    const auto& forms =
        kForms[(2 * (static_cast<int>(opcode) - static_cast<int>(Opcode::mul_add))) +
               (is_scalar() ? 1 : 0)];
    const auto is_spare = [this](Value v) { return registers_.holds(v) && registers_.dies(v); };
    const auto emit_form = [&](Fused form, Value overwritten, Value second, Value third) {
      const Xmm middle = in_register(second);
      with_source(third, [&](const Source& last) {
        (this->*form)(overwritable(overwritten), middle, last);
      });
    };
    put_absent_last(a, b);
    if (is_spare(c) ||
        (registers_.holds(a) && registers_.holds(b) && !is_spare(a) && !is_spare(b))) {
      emit_form(forms[2], c, a, b);
    } else if (is_spare(a) || is_spare(b)) {
      const auto [spare, other] = is_spare(a) ? std::pair(a, b) : std::pair(b, a);
      registers_.holds(c) ? emit_form(forms[0], spare, c, other)
                          : emit_form(forms[1], spare, other, c);
    } else {
      registers_.holds(c) ? emit_form(forms[0], b, c, a) : emit_form(forms[2], c, a, b);
    }
  }

  /// The result's register, with `v` in it.
  Xmm overwritable(Value v) {
    if (registers_.holds(v) && registers_.dies(v)) {
      const int own = registers_.in_register(v);
      registers_.define_in(own);
      return vector(own);
    }
    const int y = registers_.define_apart();
    registers_.holds(v) ? vmovapd(vector(y), in_register(v)) : load(y, registers_.in_frame(v));
    return vector(y);
  }

  void unary(Opcode opcode, Value a) {
    const Xmm x = in_register(a);
    const Xmm y = define();
    // The modes of vroundpd, none of which raises an exception.
    const std::uint8_t mode = opcode == Opcode::floor ? 9 : opcode == Opcode::ceil ? 10 : 12;
    const Xmm half = vector(y.getIdx(), lanes_ / 2);
    switch (opcode) {
      case Opcode::neg: vxorpd(y, x, at(sign_)); break;
      case Opcode::abs: vandpd(y, x, at(sign_ + 1)); break;
      case Opcode::sqrt: is_scalar() ? vsqrtsd(y, x, x) : vsqrtpd(y, x); break;
      case Opcode::narrow:
        is_scalar() ? vcvtsd2ss(y, x, x) : vcvtpd2ps(half, x);
        is_scalar() ? vcvtss2sd(y, y, y) : vcvtps2pd(y, half);
        break;
      default:
        is_scalar()            ? vroundsd(y, x, x, mode)
        : has_mask_registers() ? vrndscalepd(y, x, mode)
                               : vroundpd(y, x, mode);
    }
  }

  void emit(const Operation& operation) {
    using G = CodeGenerator;
    auto [a, b, c] = operation.fields;
    if (operation.opcode == Opcode::add || operation.opcode == Opcode::mul) {
      put_absent_last(a, b);
    }
    switch (operation.opcode) {
      case Opcode::add: binary(&G::vaddsd, &G::vaddpd, a, b); break;
      case Opcode::sub: binary(&G::vsubsd, &G::vsubpd, a, b); break;
      case Opcode::mul: binary(&G::vmulsd, &G::vmulpd, a, b); break;
      case Opcode::div: binary(&G::vdivsd, &G::vdivpd, a, b); break;
      case Opcode::larger: binary(&G::vmaxsd, &G::vmaxpd, a, b); break;
      case Opcode::smaller: binary(&G::vminsd, &G::vminpd, a, b); break;
      case Opcode::either: bitwise(&G::vorpd, a, b); break;
      case Opcode::keep: bitwise(&G::vandpd, a, b); break;
      case Opcode::drop: bitwise(&G::vandnpd, a, b); break;
      case Opcode::select: select(a, b, c); break;
      case Opcode::equal:
      case Opcode::not_equal:
      case Opcode::less:
      case Opcode::less_equal:
      case Opcode::same_bits: compare(operation.opcode, a, b); break;
      case Opcode::mul_add:
      case Opcode::mul_sub:
      case Opcode::sub_mul: fused(operation.opcode, a, b, c); break;
      case Opcode::call1:
      case Opcode::call2:
      case Opcode::call3: is_scalar() ? call_singly(operation) : call_in_lanes(operation); break;
      default: unary(operation.opcode, a);
    }
  }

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
        mov(esi, lanes_);
        mov(rax, reinterpret_cast<std::uintptr_t>(call_on_lanes));
      }
      jmp(rax);
    }
  }

  void call_singly(const Operation& operation) {
    const std::span<const Value> operands = operation.operands();
    // The first may come from a register, where moving it can overwrite no other.
    const int first = registers_.holds(operands[0]) ? registers_.in_register(operands[0]) : -1;
    for (const Value operand : operands.subspan(1)) {
      registers_.in_frame(operand);
    }
    registers_.clear();
    if (first > 0) {
      vmovapd(xmm0, vector(first));
    }
    for (int k = first < 0 ? 0 : 1; k < std::ssize(operands); ++k) {
      load(k, registers_.in_frame(operands[k]));
    }
    call(thunks_[operation.function]);
    registers_.define_in(0);
  }

  void call_in_lanes(const Operation& operation) {
    const std::span<const Value> operands = operation.operands();
    for (std::size_t k = 0; const Xbyak::Reg64& pointer : {rcx, r8, r9}) {
      k < operands.size() ? lea(pointer, at(registers_.in_frame(operands[k]))) : mov(pointer, rcx);
      ++k;
    }
    registers_.clear();
    lea(rdx, at(registers_.define_in_frame()));
    call(thunks_[operation.function]);
  }

  const Nest& nest_;
  std::span<const Function> functions_;
  Layout& layout_;
  std::size_t lanes_;
  Slot sign_ = 0;    ///< It holds the sign bit, and the next all the other bits.
  Slot middle_ = 0;  ///< The slot that rbx points to.
  Registers registers_;
  std::vector<const void*> thunks_;
};

class MachineCode final : public Code {
 public:
  MachineCode(const Nest& nest, InstructionSet set, bool in_lanes)
      : Code(set == InstructionSet::avx512 && in_lanes ? "AVX-512 code" : "AVX2 code",
             !in_lanes                     ? 1
             : set == InstructionSet::avx2 ? 4
                                           : 8),
        functions_(nest.functions),
        pages_((nest.size() + functions_.size() + 4) * kMostBytesForEach) {
    if (pages_.data() != nullptr) {
      const auto [start, end] = Emitter(nest, functions_, *this, pages_).run();
      entry_ = pages_.seal(end) ? reinterpret_cast<Entry>(pages_.data() + start) : nullptr;
    }
  }

  [[nodiscard]] bool can_run() const { return entry_ != nullptr; }
  void run(double* frame) const override { entry_(frame); }

 private:
  using Entry = void (*)(double* frame);
  /// An operation takes three loads and two more instructions, and its result is stored once.
  static constexpr std::size_t kMostBytesForEach = 96;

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

#else

std::unique_ptr<xtape::detail::loops::Code> xtape::detail::loops::emit_x86(const Nest& /*nest*/,
                                                                           InstructionSet /*set*/,
                                                                           bool /*in_lanes*/) {
  return nullptr;
}

#endif
