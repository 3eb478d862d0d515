#pragma once

#include <xtape/detail/results.hpp>

namespace xtape::detail {

/// A checkpoint within a trace, while a tape records. It calls `f` once.
std::vector<Tensor> run_stretch(const ListFunction& f, std::span<const Tensor> inputs);

}  // namespace xtape::detail
