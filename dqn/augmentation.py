"""The augmentation of DrQ (Kostrikov et al. 2020), as an ordinary callback."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dqn.callbacks.callback import Callback
from dqn.environments.observation_spaces import has_channels_last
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
        return self.apply(observations, *self.draw(len(observations), observations.device))

    def draw(self, count: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """For each observation, how far down and right its crop lies, and its brightness: [B]."""
        limits = (-self.pixels, self.pixels + 1)
        down, right = (torch.randint(*limits, (count,), device=device) for _ in range(2))
        return down, right, 1 + self.intensity * torch.randn(count, device=device).clamp(-2, 2)

    def apply(
        self, observations: Tensor, down: Tensor, right: Tensor, brightness: Tensor
    ) -> Tensor:
        channels_last = self._is_grid or has_channels_last(observations.shape[2:])
        images = observations.movedim(-1, 2) if channels_last else observations
        (height, width), margin = images.shape[-2:], self.pixels
        padded = F.pad(images.flatten(1, -3), [margin] * 4, mode="replicate")
        crops = padded.unfold(2, height, 1).unfold(3, width, 1)  # a view of every possible one
        rows = torch.arange(len(images), device=images.device)
        images = crops[rows, :, margin + down, margin + right].view(images.shape)
        shifted = images.movedim(2, -1) if channels_last else images
        brightness = brightness.view(-1, *[1] * (shifted.ndim - 1))
        return shifted * (brightness if shifted.is_floating_point() else brightness / 255)
