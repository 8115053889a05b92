"""``python -m compiler.release``: write the sdist, and a wheel for every platform, to ``dist``."""

import os
import subprocess
import sys

from compiler.sources import ROOT
from compiler.targets import PLATFORMS

if __name__ == "__main__":
    command = [sys.executable, "-m", "hatchling", "build", "--target"]
    subprocess.run([*command, "sdist"], cwd=ROOT, check=True)
    for platform in PLATFORMS:
        environment = os.environ | {"DUELSVM_PLATFORM": platform}
        subprocess.run([*command, "wheel"], cwd=ROOT, env=environment, check=True)
