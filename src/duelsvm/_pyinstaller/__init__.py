"""Where PyInstaller finds the package's hook."""

from pathlib import Path


def hook_folders() -> list[str]:
    """Serve the ``pyinstaller40`` entry point."""
    return [str(Path(__file__).parent)]
