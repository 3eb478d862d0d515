// Assembles the sparse stiffness matrix of a bar of two materials, and differentiates its strain
// energy with respect to their moduli.

#include <xtape/xtape.hpp>

using xtape::SparseTensor;
using xtape::Tensor;

namespace {

constexpr int kElements = 10'000;

/// The stiffness of the elements [first, last). Neighbours share a node, and so repeat an index.
SparseTensor piece(int first, int last, const Tensor& modulus) {
  const Tensor corners = {{0, 0}, {0, 1}, {1, 0}, {1, 1}};
  const Tensor indices =
      reshape(reshape(xtape::arange(first, last), {-1, 1, 1}) + corners, {-1, 2});
  const Tensor values = tile(modulus * kElements * Tensor{1.0, -1.0, -1.0, 1.0}, {last - first});
  return {indices, values, {kElements + 1, kElements + 1}};
}

}  // namespace

int main() {
  const Tensor displacement = square(xtape::linspace(0, 1, kElements + 1));
  const Tensor moduli = {200.0, 70.0};

  xtape::Tape tape;
  tape.watch(moduli);
  const SparseTensor stiffness =
      piece(0, kElements / 2, moduli(0)) + piece(kElements / 2, kElements, moduli(1));
  const Tensor energy = dot(displacement, matmul(stiffness, displacement)) / 2;
  const Tensor gradient = tape.gradient(energy, moduli);

  // The strain is 2x, so each derivative is the integral of 2x² over that half of the bar.
  const Tensor exact = {1.0 / 12, 7.0 / 12};
  std::cout << stiffness.nnz() << " entries, energy " << energy << "\ngradient " << gradient
            << "\nexact    " << exact << '\n';
  return max(abs(gradient - exact)) < 1e-7 ? 0 : 1;
}
