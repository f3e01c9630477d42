"""Grids of x that are fine enough to stand for the whole curve."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from pm_multihyp.arrays import Floats, Integers, Point
from pm_multihyp.likelihoods.links import Link
from pm_multihyp.model.nodes import position

_LEAST_POINTS = 1000
# How far, in posterior sds, draws may typically stray from the chord between two grid points.
_BEND = 0.1
_PROBES = 16
_MOST_HALVINGS = 5
# Columns of a figure, each about a pixel wide.
_COLUMNS = 1000


class Curve(Protocol):
    """A random curve that can be drawn at any x."""

    @property
    def order(self) -> int:
        """The length of its states, which hold its value and derivatives."""

    @property
    def continuous(self) -> bool:
        """Whether it exists between its nodes."""

    @property
    def link(self) -> Link:
        """The link from it to the data's scale."""

    def nodes_between(self, low: float, high: float) -> Floats:
        """Return the x in this range between which it is smooth."""

    def draws(
        self, x: Floats, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Point]]:
        """Yield joint draws of the states, (x, order), and the hyperparameters behind each."""


def fine_grid(curve: Curve, low: float, high: float) -> Floats:
    """Return the nodes from ``low`` to ``high``, and x between them until the curve is straight.

    Under the grid prior there is no curve between the nodes.
    """
    inside = curve.nodes_between(low, high)
    if not curve.continuous:
        return inside
    coarse = np.union1d(inside, [low, high])
    parts = max(1, _LEAST_POINTS // len(coarse))
    index = np.arange((len(coarse) - 1) * parts + 1) / parts
    grid = np.interp(index, np.arange(len(coarse)), coarse)
    left, right, rng = grid[:-1], grid[1:], np.random.default_rng(0)
    for _ in range(_MOST_HALVINGS):
        middle = (left + right) / 2
        draws = curve.draws(np.concatenate([left, middle, right]), _PROBES, rng)
        before, at, after = np.split(np.array([states[:, 0] for states, _ in draws]), 3, axis=1)
        bent = np.mean((at - (before + after) / 2) ** 2, axis=0) > _BEND**2 * at.var(axis=0)
        if not bent.any():
            break
        grid = np.union1d(grid, middle[bent])
        left, right = np.append(left[bent], middle[bent]), np.append(middle[bent], right[bent])
    return grid


def outline(x: Floats, *curves: Floats) -> Integers:
    """Return the indices of enough of the sorted x to draw these curves, with every extreme.

    Those are the ends, and each curve's lowest and highest point in each column of a figure.
    """
    if len(x) <= 2 * _COLUMNS * len(curves):
        return np.arange(len(x))
    column = (position(x, x) * _COLUMNS).astype(int)
    edges = np.flatnonzero(np.diff(column, prepend=-1, append=_COLUMNS + 1))
    ranked = [np.lexsort((curve, column)) for curve in curves]
    extremes = [rows[ends] for rows in ranked for ends in (edges[:-1], edges[1:] - 1)]
    return np.unique(np.concatenate([[0, len(x) - 1], *extremes]))
