"""Writes docs/api.md, docs/options.md and man/ from include/zlink.h and the tool's help."""

import argparse
import subprocess
import sys
from pathlib import Path

import command
import reference

ROOT = Path(__file__).resolve().parents[2]


def roff(pandoc: str, file_name: str, markdown: str) -> str:
    name, section = file_name.split(".")
    fields = {"title": name.upper(), "section": section, "footer": "libzlink"}
    # Names are neither hyphenated nor spread out.
    fields["header-includes"] = ".nr HY 0\n.nh\n.ad l"
    return subprocess.check_output(
        [pandoc, "--standalone", "--from=commonmark+definition_lists", "--to=man", "--wrap=none"]
        + ["--no-highlight", *(f"--variable={key}:{value}" for key, value in fields.items())],
        input=markdown,
        encoding="utf-8",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pandoc", required=True, help="the program that writes man pages")
    parser.add_argument("--tool", help="the built zlink command; without it, zlink(1) stays")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if stale")
    arguments = parser.parse_args()

    header = (ROOT / "include/zlink.h").read_text()
    pages = reference.man_pages(header)
    if arguments.tool:
        pages["zlink.1"] = command.man_page(arguments.tool)
    # None stands for a page that is no longer made.
    wanted: dict[Path, str | None] = dict.fromkeys(ROOT.glob("man/*.[37]"))
    wanted[ROOT / "docs/api.md"] = reference.api_page(header)
    wanted[ROOT / "docs/options.md"] = reference.options_page(header)
    for name, markdown in pages.items():
        wanted[ROOT / "man" / name] = roff(arguments.pandoc, name, markdown)

    stale = {
        path: text
        for path, text in wanted.items()
        if text != (path.read_text() if path.exists() else None)
    }
    if arguments.check and stale:
        names = ", ".join(str(path.relative_to(ROOT)) for path in stale)
        sys.exit(f"run make manual, since these are stale: {names}")
    for path, text in stale.items():
        if text is None:
            path.unlink()
        else:
            path.write_text(text)


if __name__ == "__main__":
    main()
