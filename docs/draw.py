"""Draw the guide's pictures: python docs/draw.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import fastreg as fr
from fastreg import plot

houses = np.array([[1706, 2, 8], [1321, 3, 6], [601, 7, 3], [370, 11, 2], [180, 8, 2]])
prices = [163, 122, 57, 32, 15]
rng = np.random.default_rng(0)


def panels(left, right):
    axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")[1]
    axes[0].set_title(left)
    axes[1].set_title(right)
    return axes


def save(name):
    plt.savefig(Path(__file__).parent / "pictures" / name, dpi=90)


def descend(epochs=100, **options):
    return fr.gradient_descent(houses, prices, epochs=epochs, tol=0, **options)


left, right = panels("The learning rate, on scaled features", "Scaling and conjugate directions")
plot.cost_history([descend(learning_rate=rate, scaling="std") for rate in (0.01, 0.1, 0.6)], left)
runs = {"unscaled": descend(1000, scaling=None), "scaled": descend(1000)}
plot.cost_history(runs | {"conjugate": descend(1000, method="conjugate")}, right)
save("descent.png")

size = np.sort(rng.uniform(100, 2500, 80))
price = 4 * np.sqrt(size) + rng.normal(0, 3, 80)
left, right = panels("Price against size", "The line's residuals")
left.scatter(size, price, s=12, color="grey")
for label, expand in (("line", None), ("with √size", fr.Powers(1, 0.5))):
    left.plot(size, fr.fit(size, price, expand=expand).predict(size), label=label)
left.set(xlabel="size", ylabel="price")
left.legend()
plot.residuals(fr.fit(size, price), size, price, right)
save("polynomial.png")

X = rng.normal(size=(40, 6)) * 0.3 + rng.normal(size=(40, 1))
fit = fr.ridge_cv(X, X @ [1, 2, 0, 0, -1, 1] + rng.normal(0, 1.5, 40), np.geomspace(0.01, 1e4, 40))
left, right = panels("The ridge path", "The held-out error")
plot.ridge_path(fit, left)
right.semilogx(fit.l2s, fit.cv_errors)
right.set(xlabel="penalty l2", ylabel="mean squared error")
save("ridge.png")
