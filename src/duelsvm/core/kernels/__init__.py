"""Kernel functions, and their values between points."""

# Each kernel's name, and the module that defines its `KernelFunction` under that name in capitals.
# The command line reads this for its help, so nothing is imported here.
KERNEL_MODULES = {
    "rbf": "duelsvm.core.kernels.functions",
    "laplacian": "duelsvm.core.kernels.functions",
    "linear": "duelsvm.core.kernels.functions",
    "poly": "duelsvm.core.kernels.functions",
    "sigmoid": "duelsvm.core.kernels.functions",
}
