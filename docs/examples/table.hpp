#pragma once

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <boost/lexical_cast.hpp>
#include <boost/tokenizer.hpp>
#include <format>
#include <fstream>
#include <iterator>
#include <optional>
#include <regex>
#include <xtape/core.hpp>

inline std::vector<std::string> read_lines(const std::string& path) {
  std::ifstream in(path, std::ios::binary);
  std::string text(std::istreambuf_iterator<char>(in), {});
  if (!in || text.find('\0') != std::string::npos) {
    throw std::runtime_error(
        path + (in ? ": is UTF-16 or binary; save it as CSV in UTF-8" : ": cannot be opened"));
  }
  boost::replace_first(text, "\xEF\xBB\xBF", "");
  boost::replace_all(text, "\r\n", "\n");
  std::vector<std::string> lines;
  return boost::split(lines, text, boost::is_any_of("\r\n"));
}

namespace csv {

struct Row {
  std::size_t line;
  std::vector<std::string> cells;
};

[[noreturn]] inline void fail(const std::string& path, const Row& row, const std::string& why) {
  throw std::runtime_error(std::format("{}:{}: {}", path, row.line, why));
}

/// The rows that are not empty. A quoted cell may span lines.
inline std::vector<Row> rows_of(const std::vector<std::string>& lines, char separator) {
  std::vector<Row> rows;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    Row row{.line = i + 1, .cells = {}};
    std::string text = lines[i];
    while (std::ranges::count(text, '"') % 2 == 1 && i + 1 < lines.size()) {
      text += ' ' + lines[++i];
    }
    for (const std::string& cell :
         boost::tokenizer(text, boost::escaped_list_separator<char>("", {separator}, "\""))) {
      row.cells.push_back(boost::trim_copy(cell));
    }
    if (text.find_first_not_of(" \t,;\"") != std::string::npos) {
      rows.push_back(std::move(row));
    }
  }
  return rows;
}

/// A cell's number, if `mark` is the decimal mark and the other one groups thousands.
inline std::optional<double> number_in(std::string cell, char mark) {
  static const std::regex kGrouped(R"([+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?)");
  for (char& c : cell) {
    c = c == mark ? '.' : c == '.' ? ',' : c;
  }
  if (boost::contains(cell, ",") && cell.size() < 100 && std::regex_match(cell, kGrouped)) {
    std::erase(cell, ',');
  }
  double value = 0;
  return boost::conversion::try_lexical_convert(cell, value) && std::isfinite(value)
             ? std::optional(value)
             : std::nullopt;
}

inline bool is_number(const std::string& cell) {
  return number_in(cell, '.') || number_in(cell, ',');
}

/// The rows from the headings on. Those are the first row with no number above one that has some.
inline std::vector<Row> without_title(std::vector<Row> rows) {
  const auto has_number = [](const Row& row) { return std::ranges::any_of(row.cells, is_number); };
  const auto top = std::ranges::adjacent_find(rows, [&](const Row& a, const Row& b) {
    return std::ranges::all_of(a.cells, is_number) || (!has_number(a) && has_number(b));
  });
  rows.erase(rows.begin(), top);
  return rows;
}

/// The decimal mark that the first cell to allow only one has; or else the usual one for the
/// separator.
inline char decimal_mark(const std::string& path, std::span<const Row> rows, char separator) {
  const char usual = separator == ';' ? ',' : '.';
  std::optional<std::pair<Row, std::string>> doubt;
  for (const Row& row : rows) {
    for (const std::string& cell : row.cells) {
      const std::optional<double> with_point = number_in(cell, '.');
      const std::optional<double> with_comma = number_in(cell, ',');
      if (with_point.has_value() != with_comma.has_value()) {
        return with_point ? '.' : ',';
      }
      if (!doubt && with_point != with_comma && cell.find(usual) == std::string::npos) {
        doubt = {row, cell};
      }
    }
  }
  if (doubt) {
    fail(path, doubt->first,
         '"' + doubt->second +
             "\" is ambiguous: its mark may be decimal, or group thousands; save it without "
             "grouping, or with another number of decimals");
  }
  return usual;
}

/// Names, notes, dates and times of day; but not a number with a unit, or one that is missing.
inline bool is_text(const std::string& cell) {
  static const std::regex kText(R"(([^-+.,\d$].*)?|\d+[-/:.]\d+[-/.]\d.*|\d+:\d\d.*)");
  return std::regex_match(cell.substr(0, 40), kText);
}

}  // namespace csv

/// The numbers of a CSV file with headings, as a matrix. Commas, semicolons or tabs part the cells.
/// A title above the headings is left out, and so is a column of text or with no heading.
inline xtape::Tensor read_table(const std::string& path) {
  std::vector<std::string> lines = read_lines(path);
  const bool names_separator = lines[0].starts_with("sep=") && lines[0].size() == 5;
  const std::string separators = names_separator ? std::exchange(lines[0], "").substr(4) : "\t;,";
  char separator = ',';
  std::vector<csv::Row> rows;
  for (std::size_t i = 0; i < separators.size() && (rows.empty() || rows[0].cells.size() < 2);
       ++i) {
    separator = separators[i];
    rows = csv::without_title(csv::rows_of(lines, separator));
  }
  if (rows.empty()) {
    throw std::runtime_error(path + ": has no rows of numbers below a row of headings");
  }
  const std::vector<std::string>& headings = rows[0].cells;
  if (csv::is_number(headings[0])) {
    csv::fail(path, rows[0], '"' + headings[0] + "\" is no heading");
  }
  const std::span<const csv::Row> body = std::span(rows).subspan(1);
  for (const csv::Row& row : body) {
    if (row.cells.size() != headings.size()) {
      csv::fail(
          path, row,
          std::format("{} cells, but there are {} headings", row.cells.size(), headings.size()));
    }
  }
  const char mark = csv::decimal_mark(path, body, separator);
  std::vector<double> numbers;
  for (std::size_t i = 0; i < headings.size(); ++i) {
    if (headings[i].empty() || std::ranges::all_of(body, [&](const csv::Row& row) {
          return csv::is_text(row.cells[i]);
        })) {
      continue;
    }
    for (const csv::Row& row : body) {
      const std::optional<double> number = csv::number_in(row.cells[i], mark);
      if (!number) {
        csv::fail(
            path, row,
            std::format("\"{}\" is no number whose decimal mark is '{}'", row.cells[i], mark));
      }
      numbers.push_back(number.value_or(0));
    }
  }
  return xtape::transpose(xtape::reshape(numbers, {-1, std::ssize(body)}));
}
