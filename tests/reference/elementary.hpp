// exp, log and tanh of float and double, restated from docs/numerics.md.
#pragma once

namespace treefold::reference {

template <typename T>
T exp(T x);
template <typename T>
T log(T x);
template <typename T>
T tanh(T x);

}  // namespace treefold::reference
