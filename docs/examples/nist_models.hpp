#pragma once

#include <map>
#include <numbers>
#include <string>
#include <vector>
#include <xtape/core.hpp>

// The models of NIST's nonlinear regression datasets.
namespace nist {

using xtape::Tensor;
using Parameters = std::vector<Tensor>;

struct Model {
  xtape::Index parameters;
  Tensor (*predict)(const Parameters& b, const Tensor& x);
  xtape::Index predictors = 1;
  bool fits_logarithm = false;
};

inline Tensor saturation(const Parameters& b, const Tensor& x) { return -b[0] * expm1(-b[1] * x); }

inline Tensor chwirut(const Parameters& b, const Tensor& x) {
  return exp(-b[0] * x) / (b[1] + b[2] * x);
}

inline Tensor lanczos(const Parameters& b, const Tensor& x) {
  return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x);
}

inline Tensor gauss(const Parameters& b, const Tensor& x) {
  return b[0] * exp(-b[1] * x) + b[2] * exp(-square((x - b[3]) / b[4])) +
         b[5] * exp(-square((x - b[6]) / b[7]));
}

/// A ratio of polynomials of one degree, the lower with a constant term of 1.
inline Tensor rational(const Parameters& b, const Tensor& x) {
  const std::size_t degree = b.size() / 2;
  Tensor above = b[degree];
  Tensor below = b.back();
  for (std::size_t i = degree; i-- > 0;) {
    above = above * x + b[i];
    below = below * x + (i > 0 ? b[degree + i] : 1.0);
  }
  return above / below;
}

inline Tensor enso(const Parameters& b, const Tensor& x) {
  const auto cycle = [&](const Tensor& period, std::size_t first) {
    const Tensor phase = 2 * std::numbers::pi * x / period;
    return b[first] * cos(phase) + b[first + 1] * sin(phase);
  };
  return b[0] + cycle(12.0, 1) + cycle(b[3], 4) + cycle(b[6], 7);
}

#define MODEL(formula) [](const Parameters& b, const Tensor& x) { return formula; }

inline const std::map<std::string, Model> kModels{
    {"Bennett5", {3, MODEL(b[0] * pow(b[1] + x, -1 / b[2]))}},
    {"BoxBOD", {2, saturation}},
    {"Chwirut1", {3, chwirut}},
    {"Chwirut2", {3, chwirut}},
    {"DanWood", {2, MODEL(b[0] * pow(x, b[1]))}},
    {"ENSO", {9, enso}},
    {"Eckerle4", {3, MODEL(b[0] / b[1] * exp(-0.5 * square((x - b[2]) / b[1])))}},
    {"Gauss1", {8, gauss}},
    {"Gauss2", {8, gauss}},
    {"Gauss3", {8, gauss}},
    {"Hahn1", {7, rational}},
    {"Kirby2", {5, rational}},
    {"Lanczos1", {6, lanczos}},
    {"Lanczos2", {6, lanczos}},
    {"Lanczos3", {6, lanczos}},
    {"MGH09", {4, MODEL(b[0] * x * (x + b[1]) / (x * (x + b[2]) + b[3]))}},
    {"MGH10", {3, MODEL(b[0] * exp(b[1] / (x + b[2])))}},
    {"MGH17", {5, MODEL(b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]))}},
    {"Misra1a", {2, saturation}},
    {"Misra1b", {2, MODEL(b[0] * (1 - pow(1 + b[1] * x / 2, -2)))}},
    {"Misra1c", {2, MODEL(b[0] * (1 - rsqrt(1 + 2 * b[1] * x)))}},
    {"Misra1d", {2, MODEL(b[0] * b[1] * x / (1 + b[1] * x))}},
    {"Nelson", {3, MODEL(b[0] - b[1] * x(0) * exp(-b[2] * x(1))), 2, true}},
    {"Rat42", {3, MODEL(b[0] / (1 + exp(b[1] - b[2] * x)))}},
    {"Rat43", {4, MODEL(b[0] / pow(1 + exp(b[1] - b[2] * x), 1 / b[3]))}},
    {"Roszman1", {4, MODEL(b[0] - b[1] * x - atan(b[2] / (x - b[3])) / std::numbers::pi)}},
    {"Thurber", {7, rational}},
};

#undef MODEL

}  // namespace nist
