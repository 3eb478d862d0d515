#pragma once

#include <memory>
#include <optional>
#include <xtape/detail/leaves.hpp>

#include "../tools/call_site.hpp"
#include "program.hpp"

namespace xtape::detail {

/// One eager run of a function, and the program that it amounts to.
struct Trace {
  std::unique_ptr<Program> program;
  Leaves results;
  /// Where the guard that was asked for arose.
  std::optional<CallSite> site;
};

/// Runs `f`. Whatever does not depend on the arguments becomes a constant, with its id. An argument
/// that has an id keeps it, and must be the only value with that id.
Trace trace(const LeafFunction& f, std::span<const Tensor> arguments,
            std::optional<std::size_t> guard_to_locate = std::nullopt);

}  // namespace xtape::detail
