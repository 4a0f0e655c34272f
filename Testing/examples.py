"""Runs the examples on a page of the manual, as they stand there."""

import re
from pathlib import Path

from Testing.commands import run

DOCS = Path(__file__).parents[1] / "docs"


def run_examples(page, section=None, further_flags="", **names):
    """Python blocks share ``names``, blocks without a language are commands, and a CSV block is the file they name."""
    text = (DOCS / page).read_text("utf-8")
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", text.replace("\\\n", ""), re.DOTALL | re.MULTILINE)
    commands = "".join(block for language, block in blocks if not language)
    for table in (block for language, block in blocks if language == "csv"):
        Path(re.search(r"\w+\.csv", commands)[0]).write_text(table, "utf-8")
    for language, block in blocks:
        if language == "python":
            exec(block, names)
        for line in block.splitlines() if not language else ():
            assert run(f"{line.removeprefix('multimodalreg ')} {further_flags}") == 0, line
    return names
