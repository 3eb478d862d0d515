#include <algorithm>
#include <map>
#include <string>
#include <xtape/detail/moves.hpp>
#include <xtape/ops.hpp>

#include "../checks.hpp"

namespace xtape {
namespace {

XTAPE_OP(kEinsum, "einsum");

/// A character for each axis. Those of an ellipsis are 1, 2, ... from the last, and so are no
/// letters.
using Labels = std::string;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

template <class Test>
Labels labels_where(const Labels& labels, const Test& test) {
  Labels chosen;
  std::ranges::copy_if(labels, std::back_inserter(chosen),
                       [&](char label) { return test(label) && !has(chosen, label); });
  return chosen;
}

Labels ellipsis_labels(Index count) {
  Labels labels;
  for (; count > 0; --count) {
    labels.push_back(static_cast<char>(count));
  }
  return labels;
}

/// The labels of one term of the equation. `axes_left(named)` says how many an ellipsis stands for.
template <class AxesLeft>
Labels parse_term(std::string term, const AxesLeft& axes_left) {
  const std::size_t dots = term.find("...");
  term.erase(std::min(dots, term.size()), 3);
  if (!std::ranges::all_of(
          term, [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); })) {
    fail<ShapeError>("a term of the equation may hold only letters and one ellipsis, but has \"",
                     term, '"');
  }
  return dots == std::string::npos
             ? term
             : term.insert(dots, ellipsis_labels(axes_left(std::ssize(term))));
}

struct Labelled {
  Tensor x;
  Labels labels;

  [[nodiscard]] Dims axes_of(const Labels& chosen) const {
    Dims axes;
    for (const char label : chosen) {
      axes.push_back(static_cast<Index>(labels.find(label)));
    }
    return axes;
  }
  [[nodiscard]] Tensor in_order(const Labels& order) const {
    return order == labels ? x : transpose(x, axes_of(order));
  }

  /// Takes the diagonal of each two axes with one label.
  void merge_repeats() {
    for (Index axis = x.rank(); axis-- > 0;) {
      if (const auto first = static_cast<Index>(labels.find(labels[axis])); first < axis) {
        if (x.shape(first) != x.shape(axis)) {
          fail<ShapeError>("axes ", first, " and ", axis, " of shape ", x.shape(),
                           " have one label, but differ");
        }
        const Index last = x.rank() - 1;
        x = detail::move_axis(
            matrix_diag_part(detail::move_axis(detail::move_axis(x, axis, last), first, last)),
            last - 1, first);
        labels.erase(axis, 1);
      }
    }
  }

  void sum_all_but(const Labels& needed) {
    const Labels others = labels_where(labels, [&](char label) { return !has(needed, label); });
    x = others.empty() ? x : sum(x, axes_of(others));
    labels = labels_where(labels, [&](char label) { return has(needed, label); });
  }
};

class Einsum {
 public:
  Einsum(std::string equation, const TensorList& operands) {
    std::erase(equation, ' ');
    const std::size_t arrow = equation.find("->");
    const std::string left = equation.substr(0, arrow) + ',';
    if (std::ranges::count(left, ',') != std::ssize(operands)) {
      fail<ShapeError>('"', equation, "\" has ", std::ranges::count(left, ','), " terms, for ",
                       operands.size(), " operands");
    }
    Index broadcast_rank = 0;
    for (std::size_t start = 0; const Tensor& x : operands) {
      const std::string term = left.substr(start, left.find(',', start) - start);
      start += term.size() + 1;
      add(x, term, parse_term(term, [&](Index named) {
            return broadcast_rank = std::max(broadcast_rank, x.rank() - named), x.rank() - named;
          }));
    }
    Labels once =
        labels_where(left, [&](char c) { return c >= 'A' && std::ranges::count(left, c) == 1; });
    std::ranges::sort(once);
    output_ = parse_term(arrow == std::string::npos ? "..." + once : equation.substr(arrow + 2),
                         [&](Index /*named*/) { return broadcast_rank; });
    if (labels_where(output_, [this](char label) { return extents_.contains(label); }) != output_ ||
        (broadcast_rank > 0 && !has(output_, 1))) {
      fail<ShapeError>(
          "the result of \"", equation,
          "\" must name each of its axes once, from those of the operands, and keep any ellipsis");
    }
  }

  Tensor run() {
    // Integers among floating operands must not overflow in a product of their own.
    DType dtype = terms_[0].x.dtype();
    for (const Labelled& term : terms_) {
      dtype = kernels::promote(dtype, term.x.dtype());
    }
    for (Labelled& term : terms_) {
      term.x = cast(term.x, dtype);
      term.x = shape_of(term.labels) == term.x.shape()
                   ? term.x
                   : broadcast_to(term.x, shape_of(term.labels));
    }
    while (terms_.size() > 1) {
      contract_cheapest();
    }
    terms_[0].sum_all_but(output_);
    return terms_[0].in_order(output_);
  }

 private:
  void add(const Tensor& x, const std::string& written, const Labels& labels) {
    if (std::ssize(labels) != x.rank()) {
      fail<ShapeError>("operand ", terms_.size(), " has shape ", x.shape(),
                       ", which does not fit \"", written, '"');
    }
    for (Index axis = 0; const char label : labels) {
      const Index own = x.shape()[axis++];
      Index& extent = extents_.try_emplace(label, 1).first->second;
      if (own != 1 && extent != 1 && own != extent) {
        fail<ShapeError>("operand ", terms_.size(), " has shape ", x.shape(), " for \"", written,
                         "\", but elsewhere its axis ", axis - 1, " has extent ", extent);
      }
      extent = own == 1 ? extent : own;
    }
    terms_.emplace_back(x, labels).merge_repeats();
  }

  [[nodiscard]] Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) {
      shape.push_back(extents_.at(label));
    }
    return shape;
  }

  /// The labels that must outlast the contraction of two terms.
  [[nodiscard]] Labels needed_after(std::size_t i, std::size_t j) const {
    Labels needed = output_;
    for (std::size_t k = 0; k < terms_.size(); ++k) {
      needed += k == i || k == j ? "" : terms_[k].labels;
    }
    return labels_where(terms_[i].labels + terms_[j].labels,
                        [&](char label) { return has(needed, label); });
  }

  /// Contracts the two terms with the smallest result.
  void contract_cheapest() {
    std::tuple<double, std::size_t, std::size_t> best{std::numeric_limits<double>::infinity(), 0,
                                                      1};
    for (std::size_t j = 1; j < terms_.size(); ++j) {
      for (std::size_t i = 0; i < j; ++i) {
        double size = 1;
        std::ranges::for_each(shape_of(needed_after(i, j)),
                              [&](Index extent) { size *= static_cast<double>(extent); });
        best = std::min(best, {size, i, j});
      }
    }
    const auto [size, i, j] = best;
    terms_[i] = contracted(terms_[i], terms_[j], needed_after(i, j));
    terms_.erase(terms_.begin() + static_cast<Index>(j));
  }

  [[nodiscard]] Labelled contracted(Labelled a, Labelled b, const Labels& needed) const {
    a.sum_all_but(needed + b.labels);
    b.sum_all_but(needed + a.labels);
    const Labels batch =
        labels_where(a.labels, [&](char c) { return has(b.labels, c) && has(needed, c); });
    const Labels inner = labels_where(a.labels, [&](char c) { return !has(needed, c); });
    const Labels rows = labels_where(a.labels, [&](char c) { return !has(b.labels, c); });
    const Labels columns = labels_where(b.labels, [&](char c) { return !has(a.labels, c); });
    const auto as_matrices = [&](const Labelled& term, const Labels& first, const Labels& second) {
      return reshape(term.in_order(batch + first + second),
                     kernels::joined(shape_of(batch), {kernels::checked_size(shape_of(first)),
                                                       kernels::checked_size(shape_of(second))}));
    };
    const Tensor left = as_matrices(a, rows, inner);
    const Tensor right = as_matrices(b, inner, columns);
    const Labels labels = batch + rows + columns;
    return {reshape(inner.empty() ? left * right : matmul(left, right), shape_of(labels)), labels};
  }

  std::vector<Labelled> terms_;
  Labels output_;
  std::map<char, Index> extents_;
};

}  // namespace

Tensor einsum(std::string_view equation, const TensorList& operands) {
  return detail::compose_list(
      kEinsum, [&] { return Einsum(std::string(equation), operands).run(); }, operands);
}

}  // namespace xtape
