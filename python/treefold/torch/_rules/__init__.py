"""The rules, a module for each family of ops. Importing one registers its rules."""

from treefold.torch._rules import (  # noqa: F401
    activations,
    arithmetic,
    decomposed,
    layers,
    optimizers,
    products,
    random,
    reductions,
    scatters,
    windows,
)
