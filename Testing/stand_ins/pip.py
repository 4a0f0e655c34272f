"""``slicer.packaging``. It installs nothing: tests say what is ``absent``, the ``versions`` of other packages,
and how pip ends."""

from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from packaging.requirements import Requirement

absent = set()
versions = {}
calls = []
error = None


def load_requirements(path):
    lines = (line.strip() for line in Path(path).read_text().splitlines())
    return [Requirement(line) for line in lines if line and line[0] not in "#-"]


def pip_check(req):
    try:
        return req.name not in absent and (versions.get(req.name) or version(req.name)) in req.specifier
    except PackageNotFoundError:
        return False


def pip_ensure(
    requirements,
    constraints=None,
    skip_packages=None,
    prompt_install=True,
    prompt_restart=True,
    requester=None,
    skip_in_testing=True,
    show_progress=True,
):
    names = [requirement.name for requirement in requirements]
    calls.append({"names": names, "asked": prompt_install, "pins": Path(constraints).read_text().split()})
    if error:
        raise error
    absent.difference_update(names)
