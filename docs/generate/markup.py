"""Markdown in two dialects: one for the web, and one that pandoc makes into a man page."""

import re
from collections.abc import Collection, Sequence

Row = Sequence[str]


def code(text: str) -> str:
    return f"`{text}`" if text else ""


def block(language: str, text: str) -> str:
    return f"```{language}\n{text}\n```"


def prose(text: str, anchors: Collection[str] = ()) -> str:
    """Plain text as Markdown. The API's names become code, and links if they are `anchors`."""

    def mark(match: re.Match[str]) -> str:
        word = match[0].removesuffix("()")
        if word in anchors:
            return f"[`{word}`](#{word})"
        if len(word) == 1:
            return "\\" + word
        return word if word.startswith("`") else code(word)

    return re.sub(r"`[^`]*`|\b(?:zlink|ZLINK)_\w+(?:\(\))?|[*<|\\]", mark, text)


def table(head: Row, rows: Sequence[Row]) -> str:
    """Leaves out the columns that are empty."""
    used = [index for index in range(len(head)) if any(row[index] for row in rows)]
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(line[index] for index in used) + " |" for line in lines)


def terms(_head: Row, rows: Sequence[Row]) -> str:
    """What a terminal shows in place of a table: the last cell under the others."""
    entries = [(", ".join(filter(None, row[:-1])), row[-1]) for row in rows]
    return "\n\n".join(f"{term}\n: {text}" if text else term for term, text in entries)


def page(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs)) + "\n"
