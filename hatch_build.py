"""Adds the CPU kernels to a wheel, compiled for every system, so that one wheel serves all and needs no compiler."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = TemporaryDirectory()
        if version == "editable":
            # Its kernels change after it is installed, so they are compiled at first use.
            build_data["dependencies"] += self.metadata.core.optional_dependencies["compiler"]
            return
        sys.path.insert(0, str(Path(self.root, "MultiModalReg")))
        from MultiModalRegLib.compute.cpu_build import PREBUILT, prebuild

        prebuild(Path(self._folder.name))
        build_data["force_include"][self._folder.name] = f"MultiModalRegLib/compute/{PREBUILT.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
