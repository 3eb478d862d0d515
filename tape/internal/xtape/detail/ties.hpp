#pragma once

#include <string>
#include <vector>
#include <xtape/detail/call_site.hpp>
#include <xtape/detail/thread_state.hpp>

// A *tie* is a comparison in which a tracked number equals the other side, or is exactly zero. Code
// for `double` often takes a shortcut there, whose value is right and whose derivative is not.
namespace xtape {
class Tensor;
}

namespace xtape::detail {

/// The first few places at which there were ties.
class Ties {
 public:
  /// `caller` tells places apart. `site` is the present one if it is null.
  void add(const void* caller, const CallSite* site);
  void add(const Ties& others);
  /// Tells the tapes of this thread of them all.
  void report() const;
  [[nodiscard]] bool empty() const { return sites_.empty(); }
  /// It runs another program to find the lines.
  [[nodiscard]] std::vector<std::string> describe() const;

 private:
  std::vector<const void*> callers_;
  std::vector<CallSite> sites_;
};

/// While it lives, it gets the ties of its thread, and the tapes around it do not. A trace then
/// holds only where the same comparisons are ties.
class TieWatch {
 public:
  TieWatch();
  TieWatch(const TieWatch&) = delete;
  TieWatch& operator=(const TieWatch&) = delete;
  ~TieWatch() = default;

  Ties ties;
  const Scope* const outer_scope = thread_state.innermost_scope;

 private:
  Setting<TieWatch*> link_{thread_state.tie_watch, this};
};

/// One side of a comparison. Its derivative is `factor` times that of the value with this id.
struct Compared {
  double value;
  double factor;
  Tag id;
  const Tensor* tensor = nullptr;  ///< Unless it is a float64.
};

/// Tells the tapes of a tie, and tracers of any comparison. `caller` is a return address.
void note_comparison(const Compared& a, const Compared& b, const void* caller);

/// Tells the recording tape of a tie that has happened at `site`.
void note_tie(const CallSite& site);

}  // namespace xtape::detail
