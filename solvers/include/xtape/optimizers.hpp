#pragma once

#include <array>
#include <span>
#include <vector>
#include <xtape/operand.hpp>

namespace xtape {

/// A rule that moves parameters against their gradients, and remembers its earlier steps.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// Updates real parameters, unrecorded; they must be the same list at each call. If a gradient
  /// has a NaN or an infinity, it changes nothing and returns false.
  bool step(std::span<Tensor> parameters, const TensorList& gradients);
  /// The same, for one parameter.
  bool step(Tensor& parameter, const Tensor& gradient) { return step({&parameter, 1}, gradient); }

  /// All that it remembers: the count of steps, and two averages for each parameter.
  [[nodiscard]] std::vector<Tensor> state() const;
  /// Takes that back. With the same options, it then makes the same steps to the bit.
  void set_state(const TensorList& state);

 protected:
  /// Two running averages, which start as zeros.
  using Memory = std::array<Tensor, 2>;

  /// What to subtract from a parameter at step `count`, the first being 1.
  [[nodiscard]] virtual Tensor change(const Tensor& gradient, Memory& memory,
                                      Index count) const = 0;

 private:
  std::vector<Memory> memories_;
  Index count_ = 0;
};

/// Options of `Sgd`.
struct SgdOptions {
  double learning_rate = 0.01;
  double momentum = 0;
};

/// Stochastic gradient descent.
class Sgd final : public Optimizer {
 public:
  explicit Sgd(SgdOptions given = {}) : options(given) {}

  SgdOptions options;  ///< They may be changed between steps.

 private:
  [[nodiscard]] Tensor change(const Tensor& gradient, Memory& memory, Index count) const override;
};

/// Options of `Adam`.
struct AdamOptions {
  double learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
};

/// Kingma and Ba's Adam.
class Adam final : public Optimizer {
 public:
  explicit Adam(AdamOptions given = {}) : options(given) {}

  AdamOptions options;  ///< They may be changed between steps.

 private:
  [[nodiscard]] Tensor change(const Tensor& gradient, Memory& memory, Index count) const override;
};

}  // namespace xtape
