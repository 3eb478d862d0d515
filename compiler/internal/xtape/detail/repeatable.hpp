#pragma once

#include <memory>
#include <xtape/detail/results.hpp>

namespace xtape::detail {

class Body;

/// A function that is compiled for one set of shapes, for a loop that cannot afford the lookup and
/// the tensors of a call. Nothing records it. Threads may share it.
class Repeatable {
 public:
  /// Runs `f` once. Whatever it captures are constants.
  Repeatable(const ListFunction& f, std::span<const Tensor> arguments);

  /// False if it could not be compiled.
  explicit operator bool() const { return body_ != nullptr; }

  /// The memory for any number of runs. An argument keeps its value until it is set again.
  class Runs {
   public:
    Runs(const Repeatable& function, std::span<const Tensor> arguments);
    Runs(const Runs&) = delete;
    Runs& operator=(const Runs&) = delete;
    ~Runs();

    void set(std::size_t argument, std::span<const double> numbers);
    /// Returns false if a guard fails.
    bool run();
    void read(std::size_t result, std::vector<double>& numbers) const;

   private:
    struct State;
    std::unique_ptr<State> state_;
  };

 private:
  std::shared_ptr<const Body> body_;
};

}  // namespace xtape::detail
