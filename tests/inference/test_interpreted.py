import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.testing import assert_allclose
from pytensor.tensor.elemwise import Elemwise

from pm_multihyp.inference.interpreted import INTERPRETED


def test_slow_ops_become_whole_array_calls_with_the_same_values():
    x, y, flags = pt.dvector(), pt.dvector(), pt.vector(dtype="bool")
    formula = pt.add(flags, flags, x * y * pt.softplus(x), pt.clip(y, -1, 1))
    function = pytensor.function([x, y, flags], formula, mode=INTERPRETED)
    a, b = np.array([-800, 0.3, 800]), np.array([2, -0.5, -3])
    assert_allclose(function(a, b, a > 0), 2 * (a > 0) + a * b * np.logaddexp(0, a) + b.clip(-1, 1))
    nodes = function.maker.fgraph.toposort()
    assert max(len(node.inputs) for node in nodes) == 2
    assert not any(isinstance(node.op, Elemwise) for node in nodes)
