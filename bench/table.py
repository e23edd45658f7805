"""Results as Markdown tables."""

from results import Result
from rows import BARE, LIBZMQ, NNG, OMQ, OMQ_SPIN, ZLINK, Target

PAIR = (ZLINK.name, LIBZMQ.name)
TIME_UNITS = ((1e6, " ms"), (1e3, " µs"), (1, " ns"))
UNITS = {
    "rate": ((1e6, " M/s"), (1e3, " k/s"), (1, "/s")),
    "bandwidth": ((1e9, " GB/s"), (1e6, " MB/s")),
    "cpu": TIME_UNITS,
    "p50": TIME_UNITS,
    "p99": TIME_UNITS,
    "wakeups": ((1, " wake-ups/s"),),
    "memory": ((1024, " KiB"), (1, " B")),
}
# Each column shows the best of its peers.
RIVALS = {"omq": (OMQ.name, OMQ_SPIN.name), "nng": (NNG.name,), "Bare socket": (BARE.name,)}
COLUMNS = (
    "Work",
    "libzlink",
    "libzmq",
    "Ratio",
    *RIVALS,
    "Median / 99th percentile: libzlink, libzmq",
    "CPU a message: libzlink, libzmq",
    "Target",
)


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def quantity(value: float | None, figure: str) -> str:
    if value is None:
        return "-"
    scale, unit = next((pair for pair in UNITS[figure] if value >= pair[0]), UNITS[figure][-1])
    return number(value / scale) + unit


def multiple(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def figure_cell(result: Result, peer: str) -> str:
    figure = result.row.figure
    if peer in result.failed:
        return "failed"
    if peer in result.skipped:
        return f"skipped: {result.skipped[peer]}"
    runs = len(result.values(peer, figure))
    spread = f" ±{result.spread(peer, figure):.0%}" if runs > 1 else ""
    return quantity(result.median(peer, figure), figure) + spread if runs else ""


def rival_cell(result: Result, peers: tuple[str, ...]) -> str:
    figure = result.row.figure
    ratios = [ratio for peer in peers if (ratio := result.ratio(peer, figure)) is not None]
    if not ratios:
        return figure_cell(result, peers[0])
    return multiple(max(ratios) if figure == "rate" else min(ratios))


def target_cell(result: Result, target: Target) -> str:
    sign = "≥" if target.is_floor else "≤"
    if target.against is None:
        text = f"{sign} {quantity(target.bound, target.figure)}"
    else:
        text = f"{'' if target.figure == 'rate' else target.figure} {sign} {target.bound:g}x"
    if target.against not in (None, LIBZMQ.name):
        text += f" {target.against}"
    verdict = result.verdict(target)
    text = text.strip() + (" **missed**" if verdict == "missed" else f" {verdict}")
    shown_already = target.against in (None, LIBZMQ.name) and target.figure == result.row.figure
    achieved = result.achieved(target)
    return text if shown_already or achieved is None else f"{text} ({multiple(achieved)})"


def pair_cell(result: Result, *figures: str) -> str:
    return ", ".join(
        " / ".join(quantity(result.median(peer, figure), figure) for figure in figures)
        for peer in PAIR
        if result.values(peer, figures[0])
    )


def cells(result: Result) -> tuple[str, ...]:
    """One for each of COLUMNS."""
    return (
        result.row.label,
        *(figure_cell(result, peer) for peer in PAIR),
        multiple(result.ratio(ZLINK.name, result.row.figure)),
        *(rival_cell(result, peers) for peers in RIVALS.values()),
        pair_cell(result, "p50", "p99"),
        pair_cell(result, "cpu"),
        ", ".join(target_cell(result, target) for target in result.row.targets),
    )


def line(row: tuple[str, ...]) -> str:
    return f"| {' | '.join(row)} |"


def heading(columns: tuple[str, ...] = COLUMNS) -> str:
    return f"{line(columns)}\n{'|---' * len(columns)}|"


def table(results: list[Result], wanted: tuple[str, ...] = COLUMNS) -> str:
    """Leaves out the columns that are empty."""
    columns = zip(COLUMNS, *map(cells, results), strict=True)
    kept = (column for column in columns if column[0] in wanted and any(column[1:]))
    names, *rows = zip(*kept, strict=True)
    return "\n".join([heading(names), *map(line, rows)])
