"""Results as lines of a Markdown table."""

from results import Result
from rows import LIBZMQ, ZLINK, Target

HEADER = (
    "| work | zlink | libzmq | zlink / libzmq | others / libzmq"
    " | CPU a message: zlink, libzmq | delay p50 / p99: zlink, libzmq | targets |\n"
    "|---|---|---|---|---|---|---|---|"
)
PAIR = (ZLINK.name, LIBZMQ.name)
TIME_UNITS = ((1e6, " ms"), (1e3, " us"), (1, " ns"))
UNITS = {
    "rate": ((1e6, " M/s"), (1e3, " k/s"), (1, "/s")),
    "bandwidth": ((1e9, " GB/s"), (1e6, " MB/s")),
    "cpu": TIME_UNITS,
    "p50": TIME_UNITS,
    "p99": TIME_UNITS,
    "wakeups": ((1, " wake-ups/s"),),
    "memory": ((1024, " KiB"), (1, " B")),
}


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def quantity(value: float | None, figure: str) -> str:
    if value is None:
        return "-"
    scale, unit = next((pair for pair in UNITS[figure] if value >= pair[0]), UNITS[figure][-1])
    return number(value / scale) + unit


def multiple(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def figure_cell(result: Result, peer: str, figure: str) -> str:
    if peer in result.failed:
        return "**failed**"
    if peer in result.skipped:
        return f"skipped: {result.skipped[peer]}"
    value = result.median(peer, figure)
    spread = f" ±{result.spread(peer, figure):.0%}" if len(result.values(peer, figure)) > 1 else ""
    return quantity(value, figure) + spread


def other_cell(result: Result, peer: str, figure: str) -> str:
    ratio = result.ratio(peer, figure)
    return f"{peer} {figure_cell(result, peer, figure) if ratio is None else multiple(ratio)}"


def target_cell(result: Result, target: Target) -> str:
    if target.against is None:
        text = f"{'≥' if target.is_floor else '≤'} {quantity(target.bound, target.figure)}"
    else:
        text = (
            f"≥ {target.bound:g}x"
            if target.figure == "rate"
            else f"{target.figure} ≤ {target.bound:g}x"
        )
    if target.against not in (None, LIBZMQ.name):
        text += f" {target.against}"
    verdict = result.verdict(target)
    text += " **missed**" if verdict == "missed" else f" {verdict}"
    shown_already = target.against in (None, LIBZMQ.name) and target.figure == result.row.figure
    achieved = result.achieved(target)
    return text if shown_already or achieved is None else f"{text} ({multiple(achieved)})"


def pair_cell(result: Result, *figures: str) -> str:
    if not any(result.values(peer, figures[0]) for peer in PAIR):
        return ""
    return ", ".join(
        " / ".join(quantity(result.median(peer, figure), figure) for figure in figures)
        for peer in PAIR
    )


def line(result: Result) -> str:
    row = result.row
    took_part = result.runs.keys() | result.skipped.keys() | result.failed.keys()
    others = [peer.name for peer in row.others if peer.name in took_part - set(PAIR)]
    cells = (
        row.label,
        *(figure_cell(result, peer, row.figure) for peer in PAIR),
        multiple(result.ratio(ZLINK.name, row.figure)),
        ", ".join(other_cell(result, peer, row.figure) for peer in others),
        pair_cell(result, "cpu"),
        pair_cell(result, "p50", "p99"),
        ", ".join(target_cell(result, target) for target in row.targets),
    )
    return f"| {' | '.join(cells)} |"
