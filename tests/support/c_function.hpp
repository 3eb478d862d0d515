#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <optional>
#include <xtape/core.hpp>
#include <xtape/kernels/fail.hpp>

namespace xtape::testing {

/// C source, compiled as strict C99 with warnings as errors, and loaded.
class CLibrary {
 public:
  explicit CLibrary(const std::string& source, const char* optimisation = "-O1") {
    static int count = 0;
    const std::string stem = kernels::text("./c_source_", getpid(), '_', ++count);
    std::ofstream(stem + ".c") << source;
    const std::string command =
        kernels::text(XTAPE_COMPILER " -xc -std=c99 -pedantic -Wall -Wextra -Werror -fPIC -shared ",
                      optimisation, ' ', stem, ".c -o ", stem, ".so -lm");
    // NOLINTNEXTLINE(bugprone-command-processor): no part of it comes from outside.
    const int status = std::system(command.c_str());
    library_ = status == 0 ? dlopen((stem + ".so").c_str(), RTLD_NOW) : nullptr;
    if (library_ == nullptr) {
      throw Error("the C source does not compile: " + stem + ".c");
    }
    std::filesystem::remove(stem + ".c");
    std::filesystem::remove(stem + ".so");
  }
  CLibrary(const CLibrary&) = delete;
  CLibrary& operator=(const CLibrary&) = delete;
  ~CLibrary() { dlclose(library_); }

  /// The results, in the shapes and dtypes of `models`; or nothing if a guard fails.
  [[nodiscard]] std::optional<std::vector<Tensor>> call(const std::string& name,
                                                        const TensorList& arguments,
                                                        const TensorList& models) const {
    std::vector<Elements<double>> held;
    std::vector<const double*> from;
    for (const Tensor& x : arguments) {
      from.push_back(held.emplace_back(x.elements<double>()).data());
    }
    std::vector<std::vector<double>> room;
    std::vector<double*> to;
    for (const Tensor& y : models) {
      to.push_back(room.emplace_back(y.size(), -77.0).data());
    }
    using Signature = int(const double* const*, double* const*);
    if (reinterpret_cast<Signature*>(dlsym(library_, name.c_str()))(from.data(), to.data()) != 0) {
      return std::nullopt;
    }
    std::vector<Tensor> results;
    for (const Tensor& y : models) {
      results.push_back(cast(reshape(room[results.size()], y.shape()), y.dtype()));
    }
    return results;
  }

 private:
  void* library_;
};

}  // namespace xtape::testing
