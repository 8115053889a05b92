"""Kernel functions, and their values between points."""

# The kernels that `functions.py` defines. The command line reads this list for its help, so
# nothing is imported here.
KERNEL_NAMES = ["rbf", "laplacian", "linear", "poly", "sigmoid"]
