"""The augmentation of DrQ (Kostrikov et al. 2020), as an ordinary callback."""

from typing import Any

import torch
from torch import Tensor

from dqn.algorithm.extensions.callbacks import Callback
from dqn.environments.spec import has_channels_last
from dqn.errors import UserError
from dqn.replay.buffer import Transitions


class RandomShift(Callback):
    """Shifts each observation by up to `pixels`, repeating its edge, and varies its brightness."""

    capturable = True
    _is_grid = False  # then the channels are last, however many there are

    def __init__(self, pixels: int = 4, intensity: float = 0.05) -> None:
        self.pixels, self.intensity = pixels, intensity

    def on_start(self, trainer: Any) -> None:
        self._is_grid = trainer.config.preprocess.source == "grid"

    def transform_batch(self, batch: Transitions) -> Transitions:
        observations, following = map(self, (batch.observations, batch.next_observations))
        return batch._replace(observations=observations, next_observations=following)

    def __call__(self, observations: Tensor) -> Tensor:
        """[B, stack, *frame_shape], as bytes or floats, to floats on the scale of [0, 1]."""
        if observations.ndim < 4:
            raise UserError("RandomShift needs images. Leave it out: callbacks.NAME._target_=null")
        count, device = len(observations), observations.device
        for dim in (
            (2, 3) if self._is_grid or has_channels_last(observations.shape[2:]) else (-2, -1)
        ):
            size, shape = observations.shape[dim], [count] + [1] * (observations.ndim - 1)
            shifts = torch.randint(-self.pixels, self.pixels + 1, (count, 1), device=device)
            sources = (torch.arange(size, device=device) + shifts).clamp(0, size - 1)
            shape[dim] = size
            observations = observations.gather(dim, sources.view(shape).expand_as(observations))
        noise = torch.randn(count, *[1] * (observations.ndim - 1), device=device).clamp(-2, 2)
        return observations * (
            (1 + self.intensity * noise) / (1 if observations.is_floating_point() else 255)
        )
