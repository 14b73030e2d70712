"""The numbers that define the accuracy promise, and what each arithmetic is trusted with."""

PROMISE = 1e-10  # the slopes' relative error, in standard units
RESIDUAL_PROMISE = 1e-6  # the relative error of a residual sum of squares
RANK_CUT = 1e-14  # a hundred times the data's own rounding: smaller directions are redundant

# The relative error of a sum of products and its elimination. It allows for data with few
# distinct values, whose roundings within a running sum all fall the same way.
FLOAT_ROUNDOFF = 8e-15
BLAS_ROUNDOFF = 2e-14  # its running sums are longer than the kernels'
EXTENDED_ROUNDOFF = 4e-31

# Sums of squares outside these leave no room to solve in, so their columns are rescaled.
SMALLEST = 1e-120
LARGEST = 1e120
UNDERFLOW = 1e-270  # a sum of squares that weights have shrunk so far has no safe inverse
