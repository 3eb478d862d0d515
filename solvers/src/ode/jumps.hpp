#pragma once

#include <optional>
#include <xtape/detail/tangent_probe.hpp>
#include <xtape/ode.hpp>

// Where f jumps, a change that moves the jump changes the solution, and no op on the tape shows it.
// A kink does no such harm.
namespace xtape::detail {

struct OdePoint {
  double t;
  Tensor y;  ///< Untracked.
};

/// Two points, as near as rounding allows, between which f differs.
struct Jump {
  OdePoint before;
  OdePoint after;
  Tensor size;
};

/// A jump on the line between two points that makes up much of f's change along it.
std::optional<Jump> find_jump(const OdeSystem& system, OdePoint a, OdePoint b);

/// The tracked values with which the jump moves: the state, or what f has decided by.
std::vector<Tensor> movers_of(const Jump& jump, const OdeSystem& system, const Tensor& state,
                              TangentProbe& probe);

}  // namespace xtape::detail
