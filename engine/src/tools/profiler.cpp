#include <algorithm>
#include <format>
#include <nlohmann/json.hpp>
#include <ostream>
#include <xtape/profiler.hpp>

namespace xtape {

OpProfile& Profiler::add_event(const char* name, detail::Clock::time_point start, bool backward) {
  const detail::Clock::duration length = detail::Clock::now() - start;
  auto found = ops_.find(name);
  if (found == ops_.end()) {
    found = ops_.emplace(name, OpProfile{.name = name}).first;
  }
  OpProfile& op = found->second;
  (backward ? op.backward_seconds : op.forward_seconds) +=
      std::chrono::duration<double>(length).count();
  if (events_.size() < kMaxEvents) {
    events_.push_back(
        {.op = &op, .backward = backward, .start = start - origin_, .length = length});
  }
  return op;
}

void Profiler::after_forward(const detail::ForwardEvent& event) {
  if (event.called_by_user) {
    OpProfile& op = add_event(event.op.name, event.start, false);
    ++op.calls;
    op.saved_bytes += event.saved_bytes;
  }
}

void Profiler::after_backward(const detail::BackwardEvent& event) {
  add_event(event.op.name, event.start, true);
}

std::vector<OpProfile> Profiler::ops() const {
  std::vector<OpProfile> list;
  list.reserve(ops_.size());
  for (const auto& [name, op] : ops_) {
    list.push_back(op);
  }
  std::ranges::sort(list, std::greater(),
                    [](const OpProfile& op) { return op.forward_seconds + op.backward_seconds; });
  return list;
}

void Profiler::write_trace(std::ostream& out) const {
  using Microseconds = std::chrono::duration<double, std::micro>;
  out << "{\"traceEvents\":[";
  for (const char* separator = "\n"; const Event& event : events_) {
    const nlohmann::json entry{{"name", event.op->name},
                               {"cat", event.backward ? "backward" : "forward"},
                               {"ph", "X"},
                               {"ts", Microseconds(event.start).count()},
                               {"dur", Microseconds(event.length).count()},
                               {"pid", 1},
                               {"tid", 1}};
    out << std::exchange(separator, ",\n")
        << entry.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
  out << "\n]}\n";
  if (!out.flush()) {
    throw Error("write_trace: the stream could not be written");
  }
}

std::ostream& operator<<(std::ostream& out, const Profiler& profiler) {
  out << std::format("{:<28}{:>10}{:>14}{:>14}{:>14}\n", "op", "calls", "forward ms", "backward ms",
                     "saved bytes");
  for (const OpProfile& op : profiler.ops()) {
    out << std::format("{:<28}{:>10}{:>14.3f}{:>14.3f}{:>14}\n", op.name, op.calls,
                       1e3 * op.forward_seconds, 1e3 * op.backward_seconds, op.saved_bytes);
  }
  return out;
}

}  // namespace xtape
