"""Many fits on inputs that could be far slower than they need be, each beside its neighbour."""

import warnings

import numpy as np

import fastreg as fr

from .common import sized


class _Case:
    rounds = 1

    def setup(self, *parameters):
        warnings.simplefilter("ignore", fr.FitStatusWarning)
        self.make(np.random.default_rng(0), *parameters)
        for name in dir(self):
            if name.startswith("time_"):  # which loads the kernels
                getattr(self, name)(*parameters)


class RoundedDependency(_Case):
    def make(self, rng):
        start = 1.7e9 + rng.uniform(0, 1e7, 5000)
        length = rng.uniform(1, 100, 5000)
        self.X = np.column_stack([start, start + length, length])
        self.y = rng.normal(size=5000)

    def time_with_length(self):
        fr.fit_rolling(self.X, self.y, 100)

    def time_without_length(self):
        fr.fit_rolling(self.X[:, :2], self.y, 100)


class Outlier(_Case):
    param_names = ["value", "half_life"]
    params = [[1.0, 1e70, 1e200], [None, 10]]

    def make(self, rng, value, half_life):
        self.X = rng.normal(size=(20_000, 2))
        self.X[100, 0] = value
        self.y = rng.normal(size=20_000)

    def time_expanding(self, value, half_life):
        fr.fit_rolling(self.X, self.y, None, half_life=half_life)


class ManyTargets(_Case):
    def make(self, rng):
        self.X = rng.normal(size=(1000, 5))
        self.Y = rng.normal(size=(1000, sized(5000)))
        self.keys = np.arange(1000) % 10

    def time_groups(self):
        fr.fit_groups(self.X, self.Y, self.keys)

    def time_loop(self):
        for key in range(10):
            fr.fit(self.X[self.keys == key], self.Y[self.keys == key])


class BroadcastStack(_Case):
    def make(self, rng):
        fits = rows = sized(1000)
        self.broadcast = np.broadcast_to(rng.normal(size=(rows, 17)), (fits, rows, 17))
        self.copied = self.broadcast.copy()
        self.y = rng.normal(size=(fits, rows))

    def time_broadcast(self):
        fr.fit_stacked(self.broadcast, self.y)

    def time_copied(self):
        fr.fit_stacked(self.copied, self.y)


class HardGroups(_Case):
    param_names = ["hard"]
    params = [0, 48, 1000]

    def make(self, rng, hard):
        self.X = rng.normal(size=(1000, 50, 3))
        self.X[:hard, :, 2] = self.X[:hard, :, 1]
        self.y = rng.normal(size=(1000, 50))

    def time_stack(self, hard):
        fr.fit_stacked(self.X, self.y)


class LargeGroups(_Case):
    param_names = ["rows"]
    params = [16_384, 16_385, 2**18, 2**18 + 1]

    def make(self, rng, rows):
        self.X, self.y = rng.normal(size=(2, 16, sized(rows)))

    def time_stack(self, rows):
        fr.fit_stacked(self.X, self.y)


class WideWindows(_Case):
    param_names = ["features"]
    params = [159, 160]

    def make(self, rng, features):
        self.X = rng.normal(size=(sized(2000) + 100, features))
        self.y = rng.normal(size=len(self.X))

    def time_rolling(self, features):
        fr.fit_rolling(self.X, self.y, sized(2000))
