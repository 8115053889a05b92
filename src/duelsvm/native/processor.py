"""Which of the x86-64 libraries a processor, and its operating system, can run."""

from duelsvm.native.calling import entry
from duelsvm.native.operations import cpuid, saved_registers

# Bits of x86-64-v3 and v4, from Intel's Software Developer's Manual.
# SSE3, SSSE3, FMA, CMPXCHG16B, SSE4.1, SSE4.2, MOVBE, POPCNT, XSAVE, OSXSAVE, AVX and F16C
V3_BASIC = sum(1 << bit for bit in (0, 9, 12, 13, 19, 20, 22, 23, 26, 27, 28, 29))
V3_FURTHER = sum(1 << bit for bit in (3, 5, 8))  # BMI1, AVX2 and BMI2
V3_EXTENDED = sum(1 << bit for bit in (0, 5))  # LAHF and LZCNT
V4_FURTHER = sum(1 << bit for bit in (16, 17, 28, 30, 31))  # AVX-512 F, DQ, CD, BW and VL
YMM_STATE, ZMM_STATE = 0x06, 0xE6


@entry
def highest_level() -> int:
    """Give 0 for the baseline, 1 for AVX2, or 2 for AVX-512."""
    if cpuid(0)[0] < 7 or cpuid(1)[2] & V3_BASIC != V3_BASIC:
        return 0
    further = cpuid(7)[1]
    state = saved_registers()
    if further & V3_FURTHER != V3_FURTHER or state & YMM_STATE != YMM_STATE:
        return 0
    if cpuid(0x80000001)[2] & V3_EXTENDED != V3_EXTENDED:
        return 0
    return 2 if further & V4_FURTHER == V4_FURTHER and state & ZMM_STATE == ZMM_STATE else 1
