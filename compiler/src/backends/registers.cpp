#include "registers.hpp"

namespace xtape::detail::loops {

Registers::Registers(const Nest& nest, std::vector<Slot> slots, Layout& layout, int count,
                     Moves& moves)
    : nest_(nest),
      moves_(moves),
      spare_(layout),
      slots_(std::move(slots)),
      registers_(nest.size(), kNone),
      next_uses_(nest.size(), kNoValue),
      later_uses_(nest.size()),
      occupants_(count, kNoValue) {
  for (const Value result : nest.results) {
    next_uses_[result] = nest.size();
  }
  for (Value v = nest.size(); v-- > 0;) {
    const std::span<const Value> operands = nest.code[v].operands();
    for (std::size_t k = 0; k < operands.size(); ++k) {
      later_uses_[v][k] = next_uses_[operands[k]];
    }
    for (const Value operand : operands) {
      next_uses_[operand] = v;
    }
  }
}

void Registers::start(Value v) {
  now_ = v;
  pinned_ = 0;
  for (std::size_t k = 0; const Value operand : nest_.code[v].operands()) {
    next_uses_[operand] = later_uses_[v][k++];
    pinned_ |= holds(operand) ? 1U << registers_[operand] : 0;
  }
}

int Registers::free_register(bool may_take_dying) {
  int best = kNone;
  Value farthest = 0;
  for (int r = 0; r < std::ssize(occupants_) && farthest != kNoValue; ++r) {
    const Value next = occupants_[r] == kNoValue ? kNoValue : next_uses_[occupants_[r]];
    if (next >= farthest && (((pinned_ >> r) & 1U) == 0 || (may_take_dying && next == kNoValue))) {
      best = r;
      farthest = next;
    }
  }
  if (const Value evicted = occupants_[best]; evicted != kNoValue) {
    if (!dies(evicted)) {
      in_frame(evicted);
    }
    release(evicted);
  }
  return best;
}

void Registers::release(Value v) {
  if (holds(v)) {
    occupants_[std::exchange(registers_[v], kNone)] = kNoValue;
  }
}

int Registers::in_register(Value v) {
  if (!holds(v)) {
    const int r = free_register(false);
    moves_.load(r, slots_[v]);
    occupants_[r] = v;
    registers_[v] = static_cast<std::int8_t>(r);
    pinned_ |= 1U << r;
  }
  return registers_[v];
}

Slot Registers::in_frame(Value v) {
  if (slots_[v] == kNoSlot) {
    slots_[v] = spare_.take();
    moves_.store(slots_[v], registers_[v]);
  }
  return slots_[v];
}

int Registers::define() {
  const int r = free_register(true);
  define_in(r);
  return r;
}

int Registers::define_apart() {
  const int r = free_register(false);
  define_in(r);
  return r;
}

void Registers::define_in(int place) {
  if (occupants_[place] != kNoValue) {
    release(occupants_[place]);
  }
  occupants_[place] = now_;
  registers_[now_] = static_cast<std::int8_t>(place);
}

Slot Registers::define_in_frame() { return slots_[now_] = spare_.take(); }

void Registers::finish() {
  for (const Value operand : nest_.code[now_].operands()) {
    if (dies(operand)) {
      release(operand);
      spare_.give_back(std::exchange(slots_[operand], kNoSlot));
    }
  }
}

void Registers::clear() {
  for (const Value v : occupants_) {
    if (v != kNoValue) {
      if (!dies(v)) {
        in_frame(v);
      }
      release(v);
    }
  }
}

}  // namespace xtape::detail::loops
