#pragma once

#include "nest.hpp"

namespace xtape::detail::loops {

/// A value or a constant that writes down what is done to it. So a template for numbers, such as a
/// row of `rules.hpp`, gives its operations when it is instantiated with this.
class Term {
 public:
  /// `narrows` makes it a float32, each step of whose arithmetic is rounded.
  Term(Nest& nest, Value value, Rigour rigour = Rigour::exact, bool narrows = false)
      : nest_(&nest), rigour_(rigour), narrows_(narrows), value_(value) {}
  Term(double number = 0) : number_(number) {}

  /// A constant is appended to the nest.
  [[nodiscard]] Value value_in(Nest& nest) const {
    return nest_ != nullptr ? value_ : nest.append(Operation::constant(number_));
  }

  // clang-format off
  friend Term operator-(Term x) { return of(Opcode::neg, {x}); }
  friend Term operator+(Term a, Term b) { return of(Opcode::add, {a, b}); }
  friend Term operator-(Term a, Term b) { return of(Opcode::sub, {a, b}); }
  friend Term operator*(Term a, Term b) { return of(Opcode::mul, {a, b}); }
  friend Term operator/(Term a, Term b) { return of(Opcode::div, {a, b}); }
  friend Term operator==(Term a, Term b) { return of(Opcode::equal, {a, b}); }
  friend Term operator!=(Term a, Term b) { return of(Opcode::not_equal, {a, b}); }
  friend Term operator<(Term a, Term b) { return of(Opcode::less, {a, b}); }
  friend Term operator<=(Term a, Term b) { return of(Opcode::less_equal, {a, b}); }
  friend Term operator>(Term a, Term b) { return b < a; }
  friend Term operator>=(Term a, Term b) { return b <= a; }
  friend Term operator||(Term a, Term b) { return of(Opcode::either, {a, b}); }
  friend Term select(Term mask, Term a, Term b) { return of(Opcode::select, {mask, a, b}); }
  friend Term abs(Term x) { return of(Opcode::abs, {x}); }
  friend Term sqrt(Term x) { return of(Opcode::sqrt, {x}); }
  friend Term floor(Term x) { return of(Opcode::floor, {x}); }
  friend Term ceil(Term x) { return of(Opcode::ceil, {x}); }
  friend Term nearbyint(Term x) { return of(Opcode::round, {x}); }
  friend Term log(Term x) { return x.logarithm(); }
  /// It may hold, and so the code that needs it must be written.
  friend bool any(Term /*mask*/) { return true; }
  // clang-format on

 private:
  static Term of(Opcode opcode, std::initializer_list<Term> terms);
  [[nodiscard]] Term logarithm() const;

  Nest* nest_ = nullptr;
  Rigour rigour_ = Rigour::exact;
  bool narrows_ = false;
  Value value_ = 0;
  double number_ = 0;
};

}  // namespace xtape::detail::loops
