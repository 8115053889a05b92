"""``python -m compiler``: build the native code, by default for this checkout."""

import argparse
from pathlib import Path

from compiler.build import IN_PLACE, build
from compiler.targets import PLATFORMS, X86_CPUS, this_platform

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m compiler", description="Build the native code.")
    parser.add_argument("--output", type=Path, default=IN_PLACE, help="the folder of libraries")
    parser.add_argument("--platform", choices=PLATFORMS, help="by default, this one")
    parser.add_argument("--isa", nargs="+", default=[], choices=X86_CPUS, help="build only these")
    parser.add_argument("--checked", action="store_true", help="check every index")
    parser.add_argument("--modules", nargs="+", default=[], help="more modules that have entries")
    asked = parser.parse_args()
    build(asked.output, asked.platform or this_platform(), asked.isa, asked.checked, asked.modules)
