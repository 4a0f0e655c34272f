import json
import re

from PIL import Image
from Testing.extension.update_lists import COMMAND, MODULE, ROOT, expected_files


def test_generated_lists_are_true():
    stale = [path.name for path, text in expected_files().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, f"{', '.join(stale)} is out of date. Run: {COMMAND}"


def test_no_library_file_is_left_out_of_the_extension():
    listed = (MODULE / "CMakeLists.txt").read_text(encoding="utf-8").split()
    files = [path for path in MODULE.glob("*/**/*") if path.is_file() and path.suffix != ".pyc" and path.name[0] != "."]
    missing = [name for path in files if (name := path.relative_to(MODULE).as_posix()) not in listed]
    assert not missing, f"Run: {COMMAND}. If that does not add them, add their suffix to that script."


def test_slicer_finds_one_module_with_an_icon():
    assert [path.name for path in MODULE.glob("*.py")] == ["MultiModalReg.py"]
    assert Image.open(MODULE / "Resources/Icons/MultiModalReg.png").size == (128, 128)


def test_catalogue_entry_and_its_pictures():
    entry = json.loads((ROOT / "Resources/MultiModalReg.json").read_text(encoding="utf-8"))
    cmake = (ROOT / "CMakeLists.txt").read_text(encoding="utf-8")
    assert {"$schema", "category", "scm_url"} <= entry.keys()
    assert f'EXTENSION_HOMEPAGE "{entry["scm_url"].removesuffix(".git")}"' in cmake
    # The Extensions Index wants this name for the repository, and reads the pictures' addresses as literal text.
    assert entry["scm_url"].endswith("/SlicerMultiModalReg.git")
    pictures = re.findall(rf'"{entry["scm_url"].removesuffix(".git")}/raw/main/([^"]+)', cmake)
    assert len(pictures) == 2 and all(Image.open(ROOT / name).width >= 128 for name in pictures)
