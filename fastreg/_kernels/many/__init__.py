"""Kernels for many small fits, which are solved side by side in the lanes of vectors."""
