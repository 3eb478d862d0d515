#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>
#include <xtape/core.hpp>

// Reads a file of NIST's Statistical Reference Datasets for nonlinear regression.
namespace nist {

struct Dataset {
  std::string name;
  /// One row for each parameter: two starts, the certified value and its standard deviation.
  xtape::Tensor parameters;
  /// One row for each observation: the response, and then the predictors.
  xtape::Tensor data;
};

using Words = std::vector<std::string>;

/// The file, with a line feed for each line end.
inline std::string read_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    throw std::runtime_error(std::filesystem::exists(path) ? "cannot be read as a file"
                                                           : "there is no such file");
  }
  std::string text = (std::ostringstream() << file.rdbuf()).str();
  if (text.find('\0') != std::string::npos) {
    throw std::runtime_error("is binary or UTF-16, and not a NIST dataset in plain text");
  }
  if (text.find('\n') == std::string::npos) {
    std::ranges::replace(text, '\r', '\n');
  }
  std::erase(text, '\r');
  return text;
}

/// A cut in the last number leaves another number. Columns are aligned, so the short line shows it.
inline bool ends_in_mid_line(const std::string& text) {
  const std::size_t last = text.rfind('\n');
  const std::size_t previous = text.rfind('\n', last - 1);
  return !text.ends_with('\n') && text.find_last_not_of(' ') > last &&
         text.size() - last < text.find_last_not_of(' ', last - 1) + 1 - previous;
}

inline std::vector<Words> split_lines(const std::string& text) {
  std::vector<Words> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    std::istringstream words(line);
    lines.emplace_back(std::istream_iterator<std::string>(words),
                       std::istream_iterator<std::string>());
  }
  return lines;
}

/// The words of line `index` from `first` on, which must be `count` numbers.
inline xtape::Tensor read_numbers(const std::vector<Words>& lines, std::size_t index,
                                  std::size_t first, std::size_t count) {
  const std::string where = "line " + std::to_string(index + 1);
  if (lines[index].size() != first + count) {
    throw std::runtime_error(where + " should hold " + std::to_string(count) +
                             " numbers; is the file cut short?");
  }
  std::vector<double> numbers(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::string& word = lines[index][first + i];
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), numbers[i]);
    if (error != std::errc() || end != word.data() + word.size() || !std::isfinite(numbers[i])) {
      throw std::runtime_error(
          std::string(where).append(": '").append(word).append("' is not a number"));
    }
  }
  return numbers;
}

inline Dataset read(const std::string& path) {
  const std::string text = read_text(path);
  const std::vector<Words> lines = split_lines(text);
  const auto find = [&](const Words& start) {
    const auto starts_so = [&](const Words& line) {
      return line.size() > start.size() && std::equal(start.begin(), start.end(), line.begin());
    };
    return static_cast<std::size_t>(std::ranges::find_if(lines, starts_so) - lines.begin());
  };
  const std::size_t title = find({"Dataset", "Name:"});
  const std::size_t count = find({"Number", "of", "Observations:"});
  const std::size_t header = find({"Data:", "y"});
  if (title == lines.size()) {
    throw std::runtime_error(
        lines.empty() ? "is empty" : "is not a NIST dataset: it has no line 'Dataset Name:'");
  }
  if (count == lines.size() || header == lines.size()) {
    throw std::runtime_error(
        "is cut short, or not a nonlinear regression: it has no table of observations");
  }
  if (ends_in_mid_line(text)) {
    throw std::runtime_error("is cut short in line " + std::to_string(lines.size()));
  }
  std::vector<xtape::Tensor> parameters;
  for (std::size_t i = find({"b1", "="}); i < count;
       i = find({"b" + std::to_string(parameters.size() + 1), "="})) {
    parameters.push_back(read_numbers(lines, i, 2, 4));
  }
  std::vector<xtape::Tensor> rows;
  for (std::size_t i = header + 1; i < lines.size(); ++i) {
    if (!lines[i].empty()) {
      rows.push_back(read_numbers(lines, i, 0, lines[header].size() - 1));
    }
  }
  if (rows.empty() || read_numbers(lines, count, 3, 1) != rows.size()) {
    throw std::runtime_error("has " + std::to_string(rows.size()) +
                             " observations, but should have " + lines[count].back() +
                             "; is it cut short?");
  }
  if (parameters.empty()) {
    throw std::runtime_error("has no starting values");
  }
  return {lines[title][2], xtape::pack(parameters), xtape::pack(rows)};
}

}  // namespace nist
