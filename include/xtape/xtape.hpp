#pragma once

// The one header that a script needs.
#include <iostream>
#include <xtape/core.hpp>
#include <xtape/xtensor.hpp>
#include <xtensor/views/xslice.hpp>
