"""Prints the polynomial coefficients of the functions in src/numerics/portable, lowest first.

Each is a weighted least-squares fit at Chebyshev nodes. Coefficients are rounded one at a time and
the rest fitted again, so that later ones make up for the rounding of earlier ones. Needs mpmath.
"""

import re
from collections.abc import Callable
from typing import Any

import mpmath as mp

Function = Callable[[Any], Any]
NODES = 64


def fit(
    f: Function, weight: Function, span: tuple[float, float], terms: int, bits: int
) -> list[float]:
    """Coefficients of `bits` bits that make weight(x) * (polynomial(x) - f(x)) small on `span`."""
    low, high = span
    xs = [low + (high - low) * (1 + mp.cos(mp.pi * (i + 0.5) / NODES)) / 2 for i in range(NODES)]
    basis = [[weight(x) * x**power for x in xs] for power in range(terms)]
    gram = mp.matrix([[mp.fdot(a, b) for a in basis] for b in basis])
    rest = [weight(x) * f(x) for x in xs]
    coefficients = []
    for power in range(terms):
        best = mp.lu_solve(gram[power:, power:], [mp.fdot(b, rest) for b in basis[power:]])[0]
        with mp.workprec(bits):
            rounded = +best
        coefficients.append(float(rounded))
        rest = [r - rounded * b for r, b in zip(rest, basis[power], strict=True)]
    return coefficients


def over_root(f: Function) -> Function:
    """For an odd function f, the function g with f(x) = x g(x^2)."""
    return lambda s: f(mp.sqrt(s)) / mp.sqrt(s)


tanh_of_root, sin_of_root, erf_of_root = over_root(mp.tanh), over_root(mp.sin), over_root(mp.erf)

# The function, the weight that makes the error relative, the interval, and the terms for each type.
PROBLEMS: dict[str, tuple[Function, Function, tuple[float, float], tuple[int, ...]]] = {
    "exp": (
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.exp(r),
        (-0.3466, 0.3466),
        (5, 10),
    ),
    "attention weight": (lambda r: (2**r - 1) / r, lambda r: r / 2**r, (-0.5, 0.5), (3,)),
    "log": (
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / mp.log1p(f),
        (-0.2929, 0.4143),
        (9, 21),
    ),
    "tanh near": (
        lambda s: (tanh_of_root(s) - 1) / s,
        lambda s: s / tanh_of_root(s),
        (0, 0.3907),
        (5, 11),
    ),
    "tanh far": (
        lambda e: -2 / (1 + e),
        lambda e: e * (1 + e) / (1 - e),
        (0, 0.2866),
        (7, 14),
    ),
    "sin": (
        lambda s: (sin_of_root(s) - 1) / s,
        lambda s: s / sin_of_root(s),
        (0, 0.6169),
        (3, 6),
    ),
    "cos": (
        lambda s: (mp.cos(mp.sqrt(s)) - 1 + s / 2) / s**2,
        lambda s: s**2 / mp.cos(mp.sqrt(s)),
        (0, 0.6169),
        (3, 6),
    ),
    "erf near": (
        lambda s: erf_of_root(s) - 1,
        lambda s: 1 / erf_of_root(s),
        (0, 1),
        (7, 13),
    ),
    "erf far": (
        lambda t: mp.log(mp.erfc(1 + t)),
        lambda t: mp.erfc(1 + t) / mp.erf(1 + t),
        (0, 5),
        (8, 19),
    ),
}


def main() -> None:
    mp.mp.prec = 300
    for name, (f, weight, span, terms) in PROBLEMS.items():
        for count, bits in zip(terms, (24, 53), strict=False):
            literals = [re.sub(r"\.?0*p", "p", c.hex()) for c in fit(f, weight, span, count, bits)]
            print(f"{name}, {bits} bits:", *literals)


if __name__ == "__main__":
    main()
