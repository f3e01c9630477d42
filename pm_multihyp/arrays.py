"""Names for the array types used throughout, and the step of finite differences."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
# The values of a model's variables, by name.
Point: TypeAlias = dict[str, Floats]

SMALL_STEP = 1e-4
