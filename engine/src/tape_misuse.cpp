#include <algorithm>
#include <xtape/detail/walk.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/tape.hpp>

// Two mistakes in the use of a tape that would give a plausible number: a target that was computed
// before its sources were watched, and a source whose variable has been assigned to since.
namespace xtape {
namespace {

/// Whether an op has one of the sources as an operand, or one of them is a target.
bool is_any_used(const detail::TapeStorage& tape, std::span<const detail::Slot> targets,
                 std::span<const detail::Slot> sources) {
  using detail::Slot;
  std::vector<Slot> sorted(sources.begin(), sources.end());
  std::erase(sorted, 0);
  std::ranges::sort(sorted);
  const auto is_source = [&](Slot slot) { return std::ranges::binary_search(sorted, slot); };
  bool is_used = sorted.empty() || targets.empty() || std::ranges::any_of(targets, is_source);
  for (Slot slot = is_used ? 0 : std::max(sorted[0], tape.first_op());
       !is_used && slot < tape.size(); ++slot) {
    detail::decode(
        slot, tape.entry(slot),
        [&](Slot /*slot*/, const detail::Entry& entry) {
          is_used = is_source(entry.first()) || is_source(entry.second());
        },
        [&](Slot /*slot*/, Slot array, Index /*offset*/) { is_used = is_source(array); },
        [&](const detail::Record& record) {
          is_used = std::ranges::any_of(record.inputs, is_source);
        });
  }
  return is_used;
}

}  // namespace

void Tape::note_watched(const detail::UserVariable& variable) {
  if (is_users_) {
    detail::thread_state.last_watch = scope_.storage()->id_of(scope_.storage()->size());
  }
  if (!has_swept_) {
    variables_.add(variable.object, scope_.storage()->size(), variable.elements.size());
    variables_.add(variable.elements, scope_.storage()->size());
  }
}

void Tape::refuse_misuse(std::span<const detail::Slot> targets,
                         std::span<const detail::Slot> sources, Variables variables) {
  const detail::TapeStorage& tape = *scope_.storage();
  detail::Slot last = 0;
  for (const detail::Slot slot : sources) {
    last = std::max(last, slot);
  }
  if (last < tape.first_op() && sources.size() == tape.leaves() && tape.op_count() > 0) [[likely]] {
    return;
  }
  for (std::size_t number = 0, first = 0; number < variables.size() && !has_swept_; ++number) {
    const auto own = sources.subspan(first, variables[number].leaf_count);
    first += own.size();
    if (!own.empty() && variables_.was_assigned(variables[number], std::ranges::max(own))) {
      kernels::fail<TapeError>(
          "source ", number,
          " is ambiguous: its variable was watched, and has been given another value since. Keep "
          "the first value in a variable of its own, and pass that; or for the gradient in the "
          "present "
          "value, pass a copy of it");
    }
  }
  const auto was_computed = [&](detail::Slot slot) {
    return slot != 0 &&
           (slot < first_slot_ || (!tape.entry(slot).is_leaf() && tape.aliased_by(slot) == 0));
  };
  if (!options_.allow_unused && !options_.require_connected &&
      !detail::thread_state.has_unrecorded_use && !has_collectives() &&
      std::ranges::none_of(sources, was_computed) && !is_any_used(tape, targets, sources)) {
    kernels::fail<TapeError>(
        "no source has been used under this Tape, so the target was computed before watch, or "
        "under a Tape that has closed; compute it after watch. If it really is a constant, open "
        "the Tape "
        "with {.allow_unused = true} to get zeros");
  }
}

}  // namespace xtape
