#include <sstream>
#include <string_view>
#include <xtape/detail/pointwise.hpp>
#include <xtape/detail/tape_storage.hpp>
#include <xtape/kernels/fail.hpp>
#include <xtape/tape.hpp>

namespace xtape {
namespace {

using detail::Entry;
using detail::Slot;

/// Text within a quoted label. Graphviz would read a backslash or an ampersand as markup.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      result += {'\\', c};
    } else if (c == '&') {
      result += "&amp;";
    } else {
      result += c;
    }
  }
  return result;
}

const char* flat_name(const Entry& entry) {
  if (entry.rule() == Entry::kRealRule) {
    return "Real";
  }
  return entry.rule() == Entry::kAliasRule ? "watch" : detail::rule_name(entry.rule());
}

}  // namespace

std::string Tape::to_dot() const {
  const detail::TapeStorage& tape = storage("to_dot");
  std::ostringstream out = kernels::plain_stream();
  out << "digraph tape {\n  node [shape=box, style=rounded, fontname=Helvetica];\n";
  const detail::Record* record = nullptr;
  for (Slot slot = 1; slot < tape.size(); ++slot) {
    const Entry& entry = tape.entry(slot);
    const auto node = [&](std::string_view op, std::span<const Slot> inputs) {
      out << "  v" << slot << " [label=\"" << escaped(op) << "\\n";
      if (entry.is_described()) {
        out << entry.dtype() << ' ';
      }
      out << entry.shape() << (entry.is_leaf() ? "\", style=filled];\n" : "\"];\n");
      for (const Slot input : inputs) {
        if (input != 0) {
          out << "  v" << input << " -> v" << slot << ";\n";
        }
      }
    };
    record = entry.record() != nullptr ? entry.record() : record;
    if (entry.is_leaf()) {
      node("watched", {});
    } else if (entry.is_flat()) {
      node(flat_name(entry), std::array{entry.first(), entry.second()});
    } else if (entry.is_element()) {
      node("strided_slice", std::array{entry.first()});
    } else if (record != nullptr && slot - record->first_output < record->output_count) {
      // Later outputs hang from the first, so that the edges do not multiply.
      if (const Slot output = slot - record->first_output; output == 0) {
        node(record->op.name, record->inputs);
      } else {
        node(kernels::text("output ", output, " of ", record->op.name), {&record->first_output, 1});
      }
    }
  }
  out << "}\n";
  return std::move(out).str();
}

}  // namespace xtape
