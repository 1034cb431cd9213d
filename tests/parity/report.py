"""Keeps the score of a parity check."""

import numpy as np


class Report:
    def __init__(self):
        self.results = []

    def check(self, name, value, passed, target):
        self.results.append(bool(passed))
        print(f"{'ok  ' if passed else 'FAIL'} {name}: {value:.3g} ({target})", flush=True)

    def at_most(self, name, value, limit):
        self.check(name, value, value <= limit, f"at most {limit:g}")

    def above(self, name, value, limit):
        self.check(name, value, value > limit, f"must be above {limit:g}")

    def finish(self):
        print(f"parity: {self.results.count(True)} passed, {self.results.count(False)} failed")
        return 0 if all(self.results) else 1


def norm(array):
    return float(np.sqrt(np.sum(np.square(array, dtype="float64"))))
