"""The platforms and instruction sets, and turning LLVM code into a library for one of them."""

import platform
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

X86_CPUS = {"baseline": "x86-64", "avx2": "x86-64-v3", "avx512": "x86-64-v4"}


class Platform(NamedTuple):
    """What LLVM, the linker and a wheel each call one platform."""

    triple: str
    zig: str
    suffix: str
    tag: str

    @property
    def cpus(self) -> dict[str, str]:
        """Give LLVM's processor for each library."""
        return X86_CPUS if self.triple.startswith("x86_64") else {"baseline": "generic"}


def _linux(machine: str) -> Platform:
    # The library needs nothing but memset and its kin, so it suits any C library.
    tag = f"manylinux_2_17_{machine}.musllinux_1_1_{machine}"
    return Platform(f"{machine}-unknown-linux-gnu", f"{machine}-linux", ".so", tag)


PLATFORMS = {
    "linux-x86_64": _linux("x86_64"),
    "linux-aarch64": _linux("aarch64"),
    "darwin-x86_64": Platform(
        "x86_64-apple-macosx11.0", "x86_64-macos.11.0", ".dylib", "macosx_11_0_x86_64"
    ),
    "darwin-aarch64": Platform(
        "arm64-apple-macosx11.0", "aarch64-macos.11.0", ".dylib", "macosx_11_0_arm64"
    ),
    "windows-x86_64": Platform("x86_64-w64-windows-gnu", "x86_64-windows-gnu", ".dll", "win_amd64"),
}

# What `operations.py` leaves to the target. A time-stamp counter runs at 1 to 5 GHz.
_X86 = """
define i64 @target_microseconds() {
  %ticks = call i64 @llvm.readcyclecounter()
  %time = lshr i64 %ticks, 11
  ret i64 %time
}
define i1 @target_relax() {
  call void @llvm.x86.sse2.pause()
  ret i1 0
}
"""
_ARM = """
define i64 @target_microseconds() {
  %ticks = call i64 @llvm.read_volatile_register.i64(metadata !{!"cntvct_el0"})
  %rate = call i64 @llvm.read_volatile_register.i64(metadata !{!"cntfrq_el0"})
  %ticks_each = lshr i64 %rate, 20
  %divisor = or i64 %ticks_each, 1
  %time = udiv i64 %ticks, %divisor
  ret i64 %time
}
define i1 @target_relax() {
  call void @llvm.aarch64.hint(i32 1)
  ret i1 0
}
"""


def this_platform() -> str:
    """Name the platform that is running."""
    system = platform.system().lower()
    machine = platform.machine().lower()
    if system == "windows":  # `machine` names the hardware there, which may be emulating Python's.
        machine = sysconfig.get_platform().removeprefix("win-")
    machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
    name = f"{system}-{machine}"
    if name not in PLATFORMS:
        raise SystemExit(f"duelsvm builds for {', '.join(PLATFORMS)}, and not for {name}.")
    return name


def emit_object(bitcode: bytes, target: Platform, isa: str) -> bytes:
    """Optimise LLVM bitcode for one processor, and give an object file."""
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpus[isa], opt=3, reloc="pic", codemodel="small"
    )

    # Add the functions that depend on the target.
    module = llvm.parse_bitcode(bitcode)
    is_wide = f"define i1 @target_is_wide() {{ ret i1 {int(isa == 'avx512')} }}"
    own = llvm.parse_assembly((_X86 if target.cpus is X86_CPUS else _ARM) + is_wide)
    for each in (module, own):
        each.triple = target.triple
        each.data_layout = str(machine.target_data)
    module.link_in(own)

    # Leave only the entries visible, so that the rest can be inlined and dropped.
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.name.startswith("duelsvm_"):
            if not symbol.is_declaration:
                symbol.linkage = "internal"
        elif target.suffix == ".dll":
            symbol.storage_class = "dllexport"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def link(objects: list[Path], target: Platform, library: Path) -> None:
    """Link with Zig, which has a linker for every platform."""
    command = [sys.executable, "-m", "ziglang"]
    if target.suffix == ".so":
        command += ["ld.lld", "-shared", "--strip-all", "-z", "noexecstack", "-o", str(library)]
    else:
        caches = str(objects[0].parent / "zig")
        command += ["build-lib", "-dynamic", "-O", "ReleaseFast", "-fstrip", "-target", target.zig]
        command += ["--cache-dir", caches, "--global-cache-dir", caches, f"-femit-bin={library}"]
        if target.suffix == ".dll":
            command += ["-fno-entry", "-fno-emit-implib"]
    subprocess.run([*command, *map(str, objects)], check=True)
