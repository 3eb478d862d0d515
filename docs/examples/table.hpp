#pragma once

#include <boost/algorithm/string.hpp>
#include <boost/lexical_cast.hpp>
#include <boost/tokenizer.hpp>
#include <format>
#include <fstream>
#include <iterator>
#include <xtape/core.hpp>

/// The numbers of a CSV file with one line of headings, as a matrix. Where the headings are parted
/// by semicolons or tabs, so are the numbers, and they may have a decimal comma.
inline xtape::Tensor read_table(const std::string& path) {
  std::ifstream in(path, std::ios::binary);
  std::string text(std::istreambuf_iterator<char>(in), {});
  if (!in || text.find('\0') != std::string::npos) {
    throw std::runtime_error(
        path + (in ? ": is UTF-16 or binary; save it as CSV in UTF-8" : ": cannot be opened"));
  }
  boost::replace_first(text, "\xEF\xBB\xBF", "");
  boost::replace_all(text, "\r\n", "\n");
  std::vector<std::string> lines;
  boost::split(lines, text, boost::is_any_of("\r\n"));

  std::string separator;
  std::vector<double> numbers;
  std::size_t columns = 0;
  for (int number = 0; const std::string& line : lines) {
    const auto fail = [&](const std::string& why) {
      throw std::runtime_error(std::format("{}:{}: {}", path, number, why));
    };
    ++number;
    if (line.find_first_not_of(" \t,;") == std::string::npos) {
      continue;
    }
    if (separator.empty()) {
      separator = boost::contains(line, "\t") ? "\t" : boost::contains(line, ";") ? ";" : ",";
    }
    const boost::tokenizer tokens(line, boost::escaped_list_separator<char>("", separator, "\""));
    const std::vector<std::string> cells(tokens.begin(), tokens.end());
    if (columns != 0 && cells.size() != columns) {
      fail(std::to_string(cells.size()) + " cells, but there are " + std::to_string(columns) +
           " headings");
    }
    for (const std::string& cell : cells) {
      double value = 0;
      const std::string trimmed =
          boost::trim_copy(separator == "," ? cell : boost::replace_all_copy(cell, ",", "."));
      const bool is_number =
          boost::conversion::try_lexical_convert(trimmed, value) && std::isfinite(value);
      if (is_number != (columns != 0)) {
        fail('"' + cell + (is_number ? "\" is no heading" : "\" is no number"));
      }
      numbers.insert(numbers.end(), is_number ? 1 : 0, value);
    }
    columns = cells.size();
  }
  if (numbers.empty()) {
    throw std::runtime_error(path + ": has no rows of numbers");
  }
  return xtape::reshape(numbers, {-1, columns});
}
