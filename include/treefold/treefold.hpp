// The whole public API.
#pragma once

#include "treefold/audit.hpp"
#include "treefold/check.hpp"
#include "treefold/error.hpp"
#include "treefold/group.hpp"
#include "treefold/io.hpp"
#include "treefold/ir.hpp"
#include "treefold/partial.hpp"
#include "treefold/plan.hpp"
#include "treefold/program.hpp"
#include "treefold/program_builder.hpp"
#include "treefold/reduce.hpp"
#include "treefold/tables.hpp"
#include "treefold/tensor_parallel.hpp"
#include "treefold/tuning.hpp"
#include "treefold/version.hpp"
#include "treefold/windowed.hpp"
