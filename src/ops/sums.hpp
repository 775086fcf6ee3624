#pragma once

#include "ops/decomposer.hpp"

namespace treefold::ops {

/// `prod` as one plain fold, with its types and skipped elements but without its range rule.
Terms plain_prod(Decomposer& op);

}  // namespace treefold::ops
