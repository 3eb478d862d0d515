#include <algorithm>
#include <xtape/detail/ties.hpp>
#include <xtape/detail/value.hpp>
#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/real.hpp>

namespace xtape::detail {
namespace {

/// The stack is taken once for each caller, as that takes microseconds.
std::uint8_t site_number(Ties& ties, TiePlace place) {
  constexpr std::size_t kMostSites = 64;
  constexpr std::ptrdiff_t kMostWithoutCaller = 16;
  const auto is_same = [&](const CallSite& site) { return site == *place.site; };
  std::size_t number = ties.sites.size();
  if (place.site != nullptr) {
    number = std::ranges::find_if(ties.sites, is_same) - ties.sites.begin();
  } else if (place.caller != nullptr ||
             std::ranges::count(ties.callers, nullptr) >= kMostWithoutCaller) {
    number = std::ranges::find(ties.callers, place.caller) - ties.callers.begin();
  }
  if (number == ties.sites.size() && number < kMostSites) {
    ties.sites.push_back(place.site != nullptr ? *place.site : CallSite());
    ties.callers.push_back(place.caller);
  }
  return static_cast<std::uint8_t>(std::min(number, kMostSites - 1));
}

Tensor without_factor(const Compared& x) {
  return x.tensor != nullptr
             ? *x.tensor
             : Tensor(Handle{.as_double = x.value, .tag = x.id & ~RealParts::kShared});
}

Tensor as_traced(const Compared& x) {
  return x.tensor != nullptr ? *x.tensor : Tensor(handle_of_real({x.value, x.factor, x.id}));
}

}  // namespace

void forget_ties(TapeStorage& tape, std::size_t count) {
  if (tape.ties) {
    std::vector<Tie>& all = tape.ties->all;
    all.erase(all.begin() + static_cast<std::ptrdiff_t>(count), all.end());
  }
}

bool is_differentiated(Tag id) {
  id &= ~RealParts::kShared;
  const TapeStorage& tape = *thread_state.recording;
  return id != 0 && (tape.holds(id) || tape.imported(id) != 0 ||
                     (tape.captures != nullptr && is_live(id) && holder_of(id) != nullptr));
}

Slot tied_slot(const Tensor& x) {
  return is_differentiated(handle_of(x).id()) ? slot_of(thread_state.recording, x) : 0;
}

void add_tie(Tie tie, TiePlace place) {
  std::unique_ptr<Ties>& ties = thread_state.recording->ties;
  if (!ties) {
    ties = std::make_unique<Ties>();
  }
  tie.site = site_number(*ties, place);
  ties->all.push_back(std::move(tie));
}

void adopt_verdict(const TieVerdict& verdict, std::span<const Tensor> inputs) {
  if (!notes_ties()) {
    return;
  }
  for (const CallSite& site : verdict.comparisons) {
    add_tie({.kind = Tie::Kind::harmless}, site);
  }
  const auto add_for_each_input = [&](Tie::Kind kind, TiePlace place) {
    for (const Tensor& x : inputs) {
      if (const Slot slot = tied_slot(x); slot != 0) {
        // Its value is no number, so that it is never taken for the target.
        add_tie({.kind = kind, .sides = {{{.slot = slot, .value = std::nan("")}}}}, place);
      }
    }
  };
  if (verdict.suspect) {
    add_for_each_input(
        verdict.is_suspect_only_if_finite ? Tie::Kind::suspect_if_finite : Tie::Kind::equality,
        *verdict.suspect);
  }
  if (verdict.has_kink && notes_kinks()) {
    add_for_each_input(Tie::Kind::kink, nullptr);
  }
}

Compared compared(const Tensor& x) {
  return {*kernels::cast(peek(x), DType::float64).data<double>(), 1, handle_of(x).id(), &x};
}

void note_comparison(Formula relation, const Compared& a, const Compared& b, TiePlace place) {
  const bool is_with_itself =
      (a.id | RealParts::kShared) == (b.id | RealParts::kShared) && a.factor == b.factor;
  // xtape's own ops are right at their ties.
  if (thread_state.recording == nullptr || kernels::running_op != nullptr || is_with_itself) {
    return;
  }
  const std::array is_tracked{is_differentiated(a.id), is_differentiated(b.id)};
  if (!is_tracked[0] && !is_tracked[1]) {
    return;
  }
  if (notes_ties() && is_tie(relation, a.value, is_tracked[0], b.value, is_tracked[1])) {
    // Beside a threshold, only the side that is zero is tied.
    const auto side = [is_even = a.value == b.value](const Compared& x) {
      return Tie::Side{is_even || x.value == 0 ? tied_slot(without_factor(x)) : 0, x.factor,
                       x.value};
    };
    Tie tie{.kind = relation < Formula::less ? Tie::Kind::equality : Tie::Kind::inequality,
            .sides = {side(a), side(b)}};
    const bool counts_as_less = relation == Formula::less_equal || relation == Formula::greater;
    if (counts_as_less ? a.value <= b.value : a.value < b.value) {
      std::swap(tie.sides[0], tie.sides[1]);
    }
    add_tie(std::move(tie), place);
  }
  if (thread_state.is_tracing()) {
    tell_tracers_of_tie_test({as_traced(a), as_traced(b), is_tracked, TieTest::Origin::comparison,
                              relation, place.site});
  }
}

[[gnu::noinline]] void note_compared(Formula relation, double a, double a_factor, Tag a_id,
                                     double b, double b_factor, Tag b_id) {
  note_comparison(relation, {a, a_factor, a_id}, {b, b_factor, b_id}, __builtin_return_address(0));
}

}  // namespace xtape::detail
