"""Random draws that repeat, for methods that need them when they predict."""

import numpy as np
import pandas as pd

from fairgauge.base.arrays import Floats


class Draws:
    """Random numbers that depend on a row's features, and not on its position or neighbours."""

    def __init__(self, matrix: Floats, salt: int) -> None:
        hashes = pd.util.hash_pandas_object(pd.DataFrame(matrix), index=False).to_numpy()
        self._state = hashes ^ np.uint64(salt)

    def draw(self) -> Floats:
        """The next number in [0, 1) for each row."""
        self._state = pd.util.hash_array(self._state + np.uint64(1))
        return np.asarray((self._state >> np.uint64(11)) / 2**53)


def new_salt(random_state: int | None) -> int:
    """A number that makes one fitted model's draws differ from another's."""
    return int(np.random.default_rng(random_state).integers(2**63))
