"""A problem's loss reaches its fit."""

import numpy as np

from fastreg._api.dispatch import solve
from fastreg._losses.loss import Squared
from fastreg._problem.options import read_options
from fastreg._problem.problem import read_problem

from .. import reference
from ..problems import close, problem


class Exponentiated(Squared):
    def inverse_link(self, h):
        return np.exp(h)


def test_predictions_take_the_inverse_link():
    X, y = problem(30, 2)
    fit = solve(read_problem(X, y, None, read_options())._replace(loss=Exponentiated()))
    theta = reference.solve(X, y)
    close(fit.predict(X), np.exp(theta[0] + X @ theta[1:]))
