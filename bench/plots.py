"""Pictures of the rows that `measure` gives."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from bench.measure import Row
from bench.report import TITLES, UNTUNED, gigabytes_per_second, speedups

# Colours that stay apart for colour-blind readers, each with a shape of its own.
STYLES = {
    "torch": ("#d55e00", "o"),
    "compile": ("#e69f00", "s"),
    "jax": ("#0072b2", "^"),
    "numpy": ("#009e73", "D"),
    "cub": ("#009e73", "X"),
}
MAX_RATIO = 32


def workloads(rows: Sequence[Row], title: str, path: Path) -> None:
    figure = Figure(figsize=(10, 1.8 + 0.22 * len(rows)), layout="constrained")
    plot = figure.subplots()
    ratios = [speedups(row, UNTUNED) for row in rows]
    plot.axvline(1, color="black", label=TITLES[UNTUNED])
    for peer, (colour, marker) in STYLES.items():
        if lines := [line for line, known in enumerate(ratios) if peer in known]:
            clipped = [min(ratios[line][peer], MAX_RATIO) for line in lines]
            plot.scatter(
                clipped, lines, s=24, c=colour, marker=marker, label=TITLES[peer], zorder=3
            )
    plot.set_xscale("log", base=2)
    plot.xaxis.set_major_formatter(
        FuncFormatter(lambda ratio, _: f"{ratio:g}x" + (" or more" if ratio == MAX_RATIO else ""))
    )
    plot.set_xlabel("Time over Treefold's: right of the line, Treefold is faster")
    plot.set_yticks(range(len(rows)), [row.case for row in rows], fontsize=8)
    plot.set_ylim(len(rows), -1)
    plot.grid(color="0.92")
    figure.suptitle(title)
    figure.legend(loc="outside lower center", ncols=len(STYLES), frameon=False)
    figure.savefig(path, dpi=110)


def sweep(rows: Sequence[Row], title: str, path: Path) -> None:
    rows = [row for row in rows if UNTUNED in row.us]
    ops, dtypes, groups = (
        list(dict.fromkeys(getattr(row, key) for row in rows)) for key in ("op", "dtype", "group")
    )
    figure = Figure(figsize=(1 + 4 * len(dtypes), 1.5 + 2.5 * len(ops)), layout="constrained")
    grid = figure.subplots(len(ops), len(dtypes), sharey="row", squeeze=False)
    for op, plots in zip(ops, grid, strict=True):
        best = max(gigabytes_per_second(row) for row in rows if row.op == op)
        for dtype, plot in zip(dtypes, plots, strict=True):
            for group in groups:
                points = [r for r in rows if (r.op, r.dtype, r.group) == (op, dtype, group)]
                plot.plot([gigabytes_per_second(row) for row in points], ".-", label=group, lw=0.8)
            plot.axhline(best / 2, color="black", linestyle=":", label="half of the op's best")
            plot.set(title=f"{op} {dtype}", ylim=(0, 1.05 * best))
    figure.suptitle(title)
    figure.supylabel("GB/s, at each point of the sweep in turn")
    handles, labels = grid[0][0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)
