#pragma once

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <boost/lexical_cast.hpp>
#include <boost/tokenizer.hpp>
#include <format>
#include <fstream>
#include <iterator>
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

/// The numbers of a CSV file with one line of headings, as a matrix. Where the headings are parted
/// by semicolons or tabs, so are the numbers, and they may have a decimal comma. A column with no
/// heading is left out.
inline xtape::Tensor read_table(const std::string& path) {
  const std::vector<std::string> lines = read_lines(path);
  const auto is_filled = [](const std::string& text) {
    return text.find_first_not_of(" \t,;") != std::string::npos;
  };
  const auto top = std::ranges::find_if(lines, is_filled);
  auto line = top;
  const auto fail = [&](const std::string& why) {
    throw std::runtime_error(std::format("{}:{}: {}", path, line - lines.begin() + 1, why));
  };
  if (std::count_if(top, lines.end(), is_filled) < 2) {
    throw std::runtime_error(path + ": has no rows of numbers");
  }
  const char separator = boost::contains(*top, "\t")  ? '\t'
                         : boost::contains(*top, ";") ? ';'
                                                      : ',';
  const bool has_decimal_commas =
      separator != ',' &&
      std::any_of(top + 1, lines.end(), [](const auto& row) { return boost::contains(row, ","); });
  const auto cells_of = [&](const std::string& text) {
    const boost::tokenizer tokens(text, boost::escaped_list_separator<char>("", {separator}, "\""));
    return std::vector<std::string>(tokens.begin(), tokens.end());
  };
  const auto parse = [&](const std::string& cell, double& value) {
    const std::string plain = has_decimal_commas ? boost::replace_all_copy(cell, ",", ".") : cell;
    return boost::conversion::try_lexical_convert(boost::trim_copy(plain), value) &&
           std::isfinite(value);
  };

  const std::vector<std::string> headings = cells_of(*top);
  double value = 0;
  for (const std::string& heading : headings) {
    if (parse(heading, value)) {
      fail('"' + heading + "\" is no heading");
    }
  }
  std::vector<double> numbers;
  while ((line = std::find_if(line + 1, lines.end(), is_filled)) != lines.end()) {
    const std::vector<std::string> cells = cells_of(*line);
    if (cells.size() != headings.size()) {
      fail(std::format("{} cells, but there are {} headings", cells.size(), headings.size()));
    }
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (!is_filled(headings[i])) {
        continue;  // An empty column, or the rows' numbers.
      }
      if (has_decimal_commas && boost::contains(cells[i], ".")) {
        fail('"' + cells[i] + "\" has a point among decimal commas; save it without grouping");
      }
      if (!parse(cells[i], value)) {
        fail('"' + cells[i] + "\" is no number");
      }
      numbers.push_back(value);
    }
  }
  return xtape::reshape(numbers, {-1, std::ranges::count_if(headings, is_filled)});
}
