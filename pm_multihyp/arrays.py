"""Names for the array types used throughout, and the step of finite differences."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
# The values of a model's variables, by name.
type Point = dict[str, Floats]

SMALL_STEP = 1e-4
