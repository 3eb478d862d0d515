#pragma once

#include <cstdint>

namespace xtape::detail {

/// What the sweep must know of an op's closure.
enum class Gradient : std::uint8_t {
  plain,
  fallible,    ///< It may throw on valid records, so the sweep must stay repeatable until then.
  collective,  ///< Other processes take part, so it is always recorded and always replayed.
  none,        ///< The op's results are constants.
};

struct Op {
  const char* name;
  Gradient gradient;
};

/// An op of the library's own, which registers itself. Define one with `XTAPE_OP`.
struct BuiltinOp : Op {
  explicit BuiltinOp(const char* op_name, Gradient kind = Gradient::plain) noexcept;
};

}  // namespace xtape::detail

/// Initialises one of the library's globals before any of a user's, which may already call ops. In
/// a static link the order would otherwise be that of the object files.
#define XTAPE_INITIALISE_FIRST [[gnu::init_priority(101)]]

/// Defines `variable` as a built-in op, from its name and, unless that is plain, its `Gradient`.
#define XTAPE_OP(variable, ...) \
  XTAPE_INITIALISE_FIRST const xtape::detail::BuiltinOp variable(__VA_ARGS__)
