"""Writes the figures of saved runs into README.md and docs/performance.md, and draws the charts."""

import argparse
import json
import re
from pathlib import Path

import chart
from results import Result
from rows import ROWS, SECTIONS
from table import table

ROOT = Path(__file__).resolve().parent.parent
HEADLINE_ROWS = ("round-trip", "in-flight", "one-way", "one-way-1kib", "fan-out", "clients-1000")
HEADLINE_COLUMNS = ("Work", "libzlink", "Ratio", "omq", "Bare socket")
FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


def load(files: list[Path]) -> dict[str, Result]:
    saved = {row["row"]: row for file in files for row in json.loads(file.read_text())["rows"]}
    if missing := [row.name for row in ROWS if row.name not in saved]:
        raise SystemExit(f"these rows were not run: {', '.join(missing)}")
    return {
        row.name: Result(row, *(saved[row.name][key] for key in ("runs", "skipped", "failed")))
        for row in ROWS
    }


def rewrite(page: Path, figures: str) -> None:
    page.write_text(FIGURES.sub(lambda _: f"\n{figures}\n\n", page.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", help="results.json; a later file's rows win")
    results = load(parser.parse_args().runs)
    headline = [results[name] for name in HEADLINE_ROWS]
    sections = (
        f"### {title}\n\n{table([results[row.name] for row in rows])}"
        for title, rows in SECTIONS.items()
    )
    rewrite(ROOT / "README.md", table(headline, HEADLINE_COLUMNS))
    rewrite(ROOT / "docs/performance.md", "\n\n".join(sections))
    (ROOT / "docs/headline.svg").write_text(chart.draw(headline))
    (ROOT / "docs/performance.svg").write_text(chart.draw(list(results.values())))


if __name__ == "__main__":
    main()
