"""The workings of `fastreg.kernels`, in ordinary Numba that also runs as plain Python."""
