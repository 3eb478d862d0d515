// Fits NIST's nonlinear regression datasets from both of their starting points, and compares the
// parameters and their standard errors with the certified ones.
//
//   ./run docs/examples/nist_fit.cpp Misra1a.dat ...

#include <format>
#include <iostream>

#include "nist_file.hpp"
#include "nist_models.hpp"

using xtape::Tensor;

namespace {

/// The correct digits of the worst element; the certified values have 11.
double digits(const Tensor& found, const Tensor& certified) {
  return std::min(-log10(max(abs(found / certified - 1))).item(), 11.0);
}

struct Score {
  int fits = 0;
  int reached = 0;
  int with_errors = 0;
};

void fit(const nist::Dataset& dataset, Score& score) {
  if (!nist::kModels.contains(dataset.name)) {
    throw std::runtime_error("'" + dataset.name + "' is not one of NIST's nonlinear regressions");
  }
  const nist::Model& model = nist::kModels.at(dataset.name);
  if (dataset.parameters.shape(0) != model.parameters ||
      dataset.data.shape(1) != model.predictors + 1) {
    throw std::runtime_error("has other parameters or columns than the model of " + dataset.name);
  }
  const std::vector<Tensor> table = unpack(dataset.parameters, 1);
  const std::vector<Tensor> columns = split(transpose(dataset.data), {1, -1});
  const Tensor y = model.fits_logarithm ? log(columns[0]) : columns[0];
  const auto residuals = [&](const Tensor& b) { return model.predict(unpack(b), columns[1]) - y; };

  for (const int start : {0, 1}) {
    const xtape::Fit fit = xtape::least_squares(residuals, table[start]);
    const double value_digits = digits(fit.x, table[2]);
    const double error_digits = digits(fit.standard_errors, table[3]);
    std::cout << dataset.name << ", start " << start + 1 << ": " << fit.reason << " after "
              << fit.iterations
              << std::format(" iterations; {:.1f} digits, standard errors {:.1f}\n", value_digits,
                             error_digits);
    for (int i = 0; i < model.parameters; ++i) {
      std::cout << std::format("  b{} = {:17.10e} ± {:.4e}   certified {:17.10e}\n", i + 1,
                               fit.x(i).item(), fit.standard_errors(i).item(), table[2](i).item());
    }
    ++score.fits;
    score.reached += value_digits >= 6 ? 1 : 0;
    // Lanczos1's residuals are rounding errors, and so are its standard deviations.
    score.with_errors +=
        value_digits >= 6 && (error_digits >= 4 || dataset.name == "Lanczos1") ? 1 : 0;
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: nist_fit FILE.dat...\n";
    return 2;
  }
  Score score;
  for (int i = 1; i < argc; ++i) {
    try {
      fit(nist::read(argv[i]), score);
    } catch (const std::exception& error) {
      std::cerr << argv[i] << ": " << error.what() << '\n';
      return 2;
    }
  }
  std::cout << score.reached << " of " << score.fits << " fits reach 6 digits, with "
            << xtape::instruction_set() << " kernels\n";
  // The bar for the whole set is 52 of 54.
  return score.with_errors == score.reached && score.reached >= score.fits * 52 / 54.0 ? 0 : 1;
}
