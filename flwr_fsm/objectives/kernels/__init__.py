"""All compiled code, and all use of Numba and llvmlite."""
