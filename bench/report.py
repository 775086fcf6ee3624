"""Markdown tables of the rows that `measure` gives."""

import itertools
from collections.abc import Iterable, Sequence
from statistics import geometric_mean

from bench.measure import Row

UNTUNED = "treefold"
TUNED = "tuned"
TITLES = {
    UNTUNED: "Treefold",
    TUNED: "Treefold, tuned",
    "torch": "PyTorch",
    "compile": "torch.compile",
    "jax": "JAX",
    "numpy": "NumPy",
    "cub": "CUB",
    "copy": "A copy",
    "flash": "FlashAttention-2",
    "cudnn": "cuDNN",
    "unmasked": "Treefold, causal=True",
}
WORST_POINTS = 25


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *lines))


def names(rows: Sequence[Row]) -> list[str]:
    """The contenders that have a time in any row."""
    return list(dict.fromkeys(name for row in rows for name in (*row.us, *row.kernel_us)))


def speedups(row: Row, ours: str) -> dict[str, float]:
    """Each peer's time over ours, both taken by the same method."""
    return {
        name: time / times[ours]
        for times in (row.us, row.kernel_us)
        for name, time in times.items()
        if ours in times and name not in (UNTUNED, TUNED)
    }


def gigabytes_per_second(row: Row, name: str = UNTUNED) -> float:
    return row.bytes / row.us[name] * 1e-3


def by_group(rows: Sequence[Row], whole: str | None = None) -> str:
    """Treefold's speed as a multiple of each peer's: by group, and then the times of each case.

    `whole` names a further group that holds every case.
    """
    speeds: dict[tuple[str, str], dict[str, float]] = {}
    for row in rows:
        for peer, speed in speedups(row, UNTUNED).items():
            for group in filter(None, (whole, row.group)):
                speeds.setdefault((group, peer), {})[row.case] = speed
    summary = []
    for (group, peer), by_case in speeds.items():
        worst = min(by_case, key=by_case.__getitem__)
        figures = f"{geometric_mean(by_case.values()):.2f}", f"{by_case[worst]:.2f}"
        summary.append([f"{group} ({len(by_case)})", TITLES[peer], *figures, worst])
    timed = names(rows)
    each = (
        [row.case, *(f"{row.us[name]:.1f}" if name in row.us else "" for name in timed)]
        for row in rows
    )
    return (
        table(["Cases", "Peer", "Geometric mean", "Worst", "Worst case"], summary)
        + "\n"
        + table(["Case", *(f"{TITLES[name]}, us" for name in timed)], each)
    )


def _time(row: Row, times: dict[str, float], name: str) -> str:
    return (f"{times[name]:.1f}" if name in times else "") + ("†" if name in row.faults else "")


def _lead(row: Row, ours: str) -> str:
    ratios = speedups(row, ours)
    return f"{min(ratios.values()):.2f}" if ratios else ""


def _summary(rows: Sequence[Row], ours: str) -> str:
    peers = [name for name in names(rows) if name not in (UNTUNED, TUNED)]
    rows = [row for row in rows if speedups(row, ours)]
    selections = {"all cases": list(rows)}
    for row in rows:
        selections.setdefault(row.group, []).append(row)

    lines = []
    for title, selected in selections.items():
        if ratios := [speedups(row, ours) for row in selected]:
            leads = [min(each.values()) for each in ratios]
            cells = [
                f"{title} ({len(ratios)})",
                f"{geometric_mean(leads):.2f}",
                f"{min(leads):.2f}",
            ]
            for peer in peers:
                known = [each[peer] for each in ratios if peer in each]
                count = f" ({len(known)})" if len(known) < len(ratios) else ""
                cells.append(f"{geometric_mean(known):.2f}{count}" if known else "")
            lines.append(cells)
    header = ["Cases", "Best peer", "Worst case", *(TITLES[peer] for peer in peers)]
    return f"\n{TITLES[ours]}: geometric mean of each peer's time over ours.\n\n" + table(
        header, lines
    )


def workloads(rows: Sequence[Row]) -> str:
    timed = [name for name in TITLES if any(name in row.us for row in rows)]
    profiled = [name for name in TITLES if any(name in row.kernel_us for row in rows)]
    ours = [name for name in timed if name in (UNTUNED, TUNED)]
    header = [
        "Case",
        "GB/s",
        *(TITLES[name] for name in timed),
        *(f"{TITLES[name]} (kernels)" for name in profiled),
        *("Lead" if name == UNTUNED else "Lead, tuned" for name in ours),
    ]
    lines = (
        [
            row.case,
            f"{gigabytes_per_second(row):.0f}" if UNTUNED in row.us else "",
            *(_time(row, row.us, name) for name in timed),
            *(_time(row, row.kernel_us, name) for name in profiled),
            *(_lead(row, name) for name in ours),
        ]
        for row in rows
    )
    text = "Times in µs. The lead is the best peer's time over Treefold's.\n\n" + table(
        header, lines
    )
    return text + "".join(_summary(rows, name) for name in ours if len(names(rows)) > len(ours))


def sweep(rows: Sequence[Row]) -> str:
    rows = [row for row in rows if UNTUNED in row.us]
    best = {
        op: max(gigabytes_per_second(row) for row in rows if row.op == op)
        for op in {row.op for row in rows}
    }

    def share(row: Row) -> float:
        return gigabytes_per_second(row) / best[row.op]

    def kind(row: Row) -> str:
        return f"{row.op} {row.dtype}"

    lines = []
    for title, group in itertools.groupby(sorted(rows, key=kind), kind):
        points = sorted(group, key=share)
        speeds = (gigabytes_per_second(points[at]) for at in (-1, len(points) // 2, 0))
        slow = sum(share(row) < 0.5 for row in points)
        cells = [f"{share(points[0]):.0%}", f"{slow} of {len(points)}"]
        lines.append([title, *(f"{speed:.0f}" for speed in speeds), *cells])
    worst = (
        [row.case, f"{gigabytes_per_second(row):.0f}", f"{share(row):.0%}", row.schedules[UNTUNED]]
        for row in sorted(rows, key=share)[:WORST_POINTS]
    )
    return (
        "GB/s, read and written. A share is of the op's best bandwidth in any type.\n\n"
        + table(["Op", "Best", "Median", "Worst", "Worst share", "Points under half"], lines)
        + "\n"
        + table(["Slowest points", "GB/s", "Share", "Schedule"], worst)
    )


def threads(rows: Sequence[Row]) -> str:
    counts = names(rows)
    rows = [row for row in rows if len(row.us) == len(counts)]
    lines = [[row.case, *(f"{gigabytes_per_second(row, n):.1f}" for n in counts)] for row in rows]
    gains = (geometric_mean(row.us[counts[0]] / row.us[n] for row in rows) for n in counts)
    lines.append(["Geometric mean speed-up", *(f"{gain:.2f}" for gain in gains)])
    return "GB/s by the number of threads.\n\n" + table(["Case", *counts], lines)


def latency(rows: Sequence[Row]) -> str:
    tables = []
    for group, title in (
        ("small", "Host time of a call, µs"),
        ("eager", "Eager call on a JAX array, µs"),
        ("first", "First call, µs"),
    ):
        selected = [row for row in rows if row.group == group]
        if not selected:
            continue
        columns = names(selected)
        lines = ([row.case, *(f"{row.us[name]:.2f}" for name in columns)] for row in selected)
        tables.append(table([title, *(TITLES.get(name, name) for name in columns)], lines))
    return "\n".join(tables)


def faults(rows: Sequence[Row]) -> str:
    lines = [
        f"- † {TITLES.get(name, name)}, {row.case}: {' '.join(fault.split())}\n"
        for row in rows
        for name, fault in row.faults.items()
    ]
    return "\n" + "".join(lines) if lines else ""
