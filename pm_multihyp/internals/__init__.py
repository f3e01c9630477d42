"""Every use of Numba's, LLVM's, glibc's and PyTensor's internals.

None of these is a stable interface, so ``pyproject.toml`` bounds those libraries from above.
"""
