"""What PyInstaller cannot see: the modules that are imported by name, and the native code."""

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, collect_submodules

LIBRARIES = ["*.so", "*.dll", "*.dylib"]

hiddenimports = collect_submodules("duelsvm", lambda name: "_pyinstaller" not in name)
binaries = collect_dynamic_libs("duelsvm", search_patterns=LIBRARIES)
datas = collect_data_files("duelsvm", excludes=[f"**/{it}" for it in LIBRARIES])
