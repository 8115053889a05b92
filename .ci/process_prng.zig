//! The one function of bcryptprimitives.dll that Rust's libraries need, and that Wine 8 lacks.

extern "advapi32" fn SystemFunction036(buffer: [*]u8, length: u32) callconv(.c) u8;

export fn ProcessPrng(buffer: [*]u8, length: usize) c_int {
    return SystemFunction036(buffer, @intCast(length));
}
