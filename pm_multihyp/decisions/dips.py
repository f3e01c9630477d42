"""Tell distinct optima from ripples: a peak counts if a real dip parts it from all better ones.

Each peak comes with the ``depth`` that a dip below it must exceed in order to be real.
"""

from bisect import bisect

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.decisions.search import Values
from pm_multihyp.results.space import Box

MOST_OPTIMA = 20
_ALONG_PATH = np.linspace(0, 1, 18)[1:-1, None]


def distinct_on_line(tops: Floats, valleys: Floats, depths: Floats) -> list[int]:
    """Return the distinct peaks, best first. ``valleys[i]`` is the lowest between i and i + 1."""
    better, kept = list[int](), list[int]()
    for peak in np.argsort(-tops, kind="stable").tolist():
        at = bisect(better, peak)
        ways = [sorted((peak, other)) for other in better[max(at - 1, 0) : at + 1]]
        if all(valleys[left:right].min() < tops[peak] - depths[peak] for left, right in ways):
            kept.append(peak)
        if len(kept) == MOST_OPTIMA:
            break
        better.insert(at, peak)
    return kept


def distinct_in_box(values: Values, peaks: Floats, depths: Floats, box: Box) -> list[int]:
    """Return the distinct peaks, best first. A way may lead from peak to peak in straight legs."""
    tops, (first, second) = values(peaks), np.triu_indices(len(peaks), 1)
    lowest = np.diag(tops)
    if len(first):
        paths = _paths(peaks[first], peaks[second], box)
        along = values(paths.reshape(-1, peaks.shape[1])).reshape(len(first), -1).min(axis=1)
        lowest[first, second] = lowest[second, first] = along
    for via in range(len(peaks)):
        lowest = np.maximum(lowest, np.minimum(lowest[:, [via]], lowest[[via]]))
    order = np.argsort(-tops, kind="stable").tolist()
    return [
        peak
        for rank, peak in enumerate(order)
        if np.all(lowest[peak, order[:rank]] < tops[peak] - depths[peak])
    ][:MOST_OPTIMA]


def _paths(starts: Floats, ends: Floats, box: Box) -> Floats:
    """Return points between each pair, (pair, step, input). Categories switch one at a time."""
    paths = starts[:, None] + _ALONG_PATH * (ends - starts)[:, None]
    for turn, j in enumerate(box.switching, 1):
        switched = _ALONG_PATH[:, 0] > turn / (len(box.switching) + 1)
        paths[..., j] = np.where(switched, ends[:, [j]], starts[:, [j]])
    return np.asarray(paths)
