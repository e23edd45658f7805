#!/usr/bin/env python3
"""Fails if Cargo.toml has a dependency that no source names.

rustc's lint does this for the library, but cannot for the tool, the tests and the build script.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIBRARY_NAMES = {"rustls-webpki": "webpki"}

command = ["cargo", "metadata", "--no-deps", "--format-version=1"]
package = json.loads(subprocess.check_output(command, cwd=ROOT))["packages"][0]
files = [file for folder in ("src", "tests") for file in (ROOT / folder).rglob("*.rs")]
named = {name for file in files for name in re.findall(r"(\w+)::", file.read_text("utf-8"))}
unused = [
    name
    for name in (dependency["name"] for dependency in package["dependencies"])
    if LIBRARY_NAMES.get(name, name).replace("-", "_") not in named
]
if unused:
    sys.exit(f"Cargo.toml has unused dependencies: {', '.join(unused)}")
