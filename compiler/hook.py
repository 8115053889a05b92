"""The build backend's hook, which puts the libraries in a wheel or in an editable checkout."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeHook(BuildHookInterface):  # type: ignore[misc]
    """Builds for this platform, or for the one that ``DUELSVM_PLATFORM`` names."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Compile, and tag the wheel: it suits every Python on its platform."""
        sys.path.insert(0, self.root)
        from compiler.targets import PLATFORMS, this_platform

        platform = os.environ.get("DUELSVM_PLATFORM") or this_platform()
        command = [sys.executable, "-m", "compiler", "--platform", platform]
        if version != "editable":
            folder = str(Path(self.root, "build", platform))
            command += ["--output", folder]
            build_data["force_include"][folder] = "duelsvm/native/lib"
            build_data.update(pure_python=False, tag=f"py3-none-{PLATFORMS[platform].tag}")
        subprocess.run(command, cwd=self.root, check=True)
