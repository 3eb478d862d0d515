#pragma once

// All of xtape but the conversions to and from xtensor, whose headers take seconds to compile.
#include <xtape/across_ties.hpp>
#include <xtape/anomaly.hpp>
#include <xtape/checker.hpp>
#include <xtape/checkpoint.hpp>
#include <xtape/closeness.hpp>
#include <xtape/compile.hpp>
#include <xtape/derivatives.hpp>
#include <xtape/external.hpp>
#include <xtape/implicit.hpp>
#include <xtape/ode.hpp>
#include <xtape/ops.hpp>
#include <xtape/optimizers.hpp>
#include <xtape/parallel.hpp>
#include <xtape/profiler.hpp>
#include <xtape/real_complex.hpp>
#include <xtape/real_math.hpp>
#include <xtape/registry.hpp>
#include <xtape/runtime.hpp>
#include <xtape/scan.hpp>
#include <xtape/solvers.hpp>
#include <xtape/sparse_derivatives.hpp>
#include <xtape/structured_solvers.hpp>
#include <xtape/structures.hpp>
#include <xtape/tape.hpp>
#include <xtape/version.hpp>
