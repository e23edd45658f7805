"""Reads zlink.h, whose form the build script fixes, into its commented declarations."""

import re
from dataclasses import dataclass, field


@dataclass
class Member:
    """An enumerator, a field or a constant."""

    name: str
    value: str
    comment: str
    # An option's type, range and default.
    facts: str


@dataclass
class Declaration:
    kind: str
    name: str
    comment: str
    code: str
    members: list[Member] = field(default_factory=list)


# What follows the functions is aliases and layout checks.
END = '#ifdef __cplusplus\n}  // extern "C"'
# The lines that give an enum a fixed width.
CONDITIONALS = (
    r"#if defined\(__cplusplus\).*?#endif[^\n]*\n|#ifndef __cplusplus.*?#endif // __cplusplus\n"
)
# The first that matches a declaration gives its kind and name.
FORMS = {
    "constants": r"#define (\w+)",
    "enum": r"(?:typedef )?enum (\w+)",
    "struct": r"typedef struct (\w+)",
    "type": r"typedef (?:void ?\(\*?|[\w ]+ )(\w+)[);]",
    "function": r"\w[\w *]*?\b(zlink_\w+)\(",
}
MEMBERS = {
    "constants": r"#define (?P<name>\w+(?:\(.*?\))?) +(?P<value>.*)",
    "enum": r"(?P<name>\w+) = (?P<value>\w+),(?: // (?P<facts>.*))?",
    "struct": r"(?P<name>.*);",
}


def conventions(header: str) -> list[tuple[str, str]]:
    """The rules in the opening comment, each with its title."""
    opening = re.sub(r"\n// {2,}", " ", header.split("\n\n")[0])
    return re.findall(r"^// ([A-Z]\w+) {2,}(.*)", opening, re.MULTILINE)


def declarations(header: str) -> list[Declaration]:
    body = re.sub(CONDITIONALS, "", header[: header.index(END)], flags=re.DOTALL)
    paragraphs = re.sub(r"\\\n *", "", body).strip().split("\n\n")[1:]
    return [declaration(text) for text in paragraphs if not text.startswith(("#if", "#include"))]


def declaration(paragraph: str) -> Declaration:
    lines = paragraph.strip().splitlines()
    start = next(index for index, line in enumerate(lines) if not line.startswith("//"))
    code = "\n".join(lines[start:])
    for kind, form in FORMS.items():
        if named := re.match(form, code):
            inner = lines[start:] if kind == "constants" else lines[start + 1 : -1]
            found = members(inner, MEMBERS[kind]) if kind in MEMBERS else []
            return Declaration(kind, named[1], comment(lines[:start]), code, found)
    raise ValueError(f"cannot read this declaration:\n{code}")


def members(lines: list[str], form: str) -> list[Member]:
    found: list[Member] = []
    remarks: list[str] = []
    for line in map(str.strip, lines):
        if line.startswith("//"):
            remarks.append(line)
        elif match := re.fullmatch(form, line):
            part = match.groupdict("")
            value, facts = part.get("value", ""), part.get("facts", "")
            found.append(Member(part["name"], value, comment(remarks), facts))
            remarks = []
        elif not line.startswith(("{", "#ifndef", "#endif")):
            raise ValueError(f"cannot read this member: {line}")
    return found


def comment(lines: list[str]) -> str:
    """One line a paragraph."""
    paragraphs = "\n".join(line.removeprefix("//").strip() for line in lines).split("\n\n")
    return "\n\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)
