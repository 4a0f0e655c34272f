"""Rewrites what the extension repeats: CMake's file lists, and pyproject.toml's dependencies for Slicer's pip.

python Testing/extension/update_lists.py
"""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MODULE = ROOT / "MultiModalReg"
COMMAND = "python Testing/extension/update_lists.py"
_EXTRAS = ("compiler", "gpu", "gpu-cu13")
_SHIPPED = {".py", ".pyi", ".cu", ".cuh", ".typed", ".txt", ".png", ".svg", ".json", ".html", ".css", ".js", ".csv"}


def expected_files():
    """Each generated file's path, with the text that it should hold."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lists = {"requirements.txt": project["dependencies"]}
    lists |= {f"requirements-{name}.txt": project["optional-dependencies"][name] for name in _EXTRAS}
    files = {
        MODULE / "Resources" / name: "\n".join([f'# Written from pyproject.toml by "{COMMAND}".', *lines, ""])
        for name, lines in lists.items()
    }
    cmake = MODULE / "CMakeLists.txt"
    shipped = {path for path in MODULE.rglob("*") if path.suffix in _SHIPPED and path != cmake} | set(files)
    names = sorted(path.relative_to(MODULE).as_posix() for path in shipped)
    # Slicer compiles whatever stands under SCRIPTS as Python.
    scripts = [name for name in names if name.endswith(".py") and not name.startswith("Resources/")]
    text = cmake.read_text(encoding="utf-8")
    for variable, listed in (("SCRIPTS", scripts), ("RESOURCES", [name for name in names if name not in scripts])):
        body = "".join(f"  {name}\n" for name in listed)
        text = re.sub(rf"(set\(MODULE_PYTHON_{variable}\n)[^)]*\)", rf"\g<1>{body}  )", text)
    return files | {cmake: text}


if __name__ == "__main__":
    for path, text in expected_files().items():
        path.write_text(text, encoding="utf-8", newline="\n")
