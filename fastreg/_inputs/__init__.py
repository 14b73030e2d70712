"""Check what users pass, and describe it to the kernels without copying it."""
