"""The type of numpy arrays whose dtype depends on the game and the preset."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
