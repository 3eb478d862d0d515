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

/// An op of the library's own. Defining one at namespace scope registers it.
struct BuiltinOp : Op {
  explicit BuiltinOp(const char* op_name, Gradient kind = Gradient::plain) noexcept;
};

}  // namespace xtape::detail
