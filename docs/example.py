"""A small table by both solvers, then a million rows."""

import time

import numpy as np

import fastreg as fr

print("The first run compiles the kernels, which takes a few seconds.\n")
houses = [[1706, 2, 8], [1321, 3, 6], [601, 7, 3], [370, 11, 2], [180, 8, 2]]  # size, age, rooms
prices = [163, 122, 57, 32, 15]
print(fr.normal_equation(houses, prices), end="\n\n")
print(fr.gradient_descent(houses, prices, epochs=100_000), end="\n\n")

rng = np.random.default_rng(0)
X = rng.normal(size=(1_000_000, 10))
y = 5 + X @ np.arange(1, 11) + rng.normal(size=len(X))
fr.fit(X, y)
time.sleep(0.2)  # lets NumPy's threads stop spinning
start = time.perf_counter()
fit = fr.fit(X, y)
print(f"1,000,000 rows by 10 features in {(time.perf_counter() - start) * 1000:.1f} ms")
print(fit.summary())
