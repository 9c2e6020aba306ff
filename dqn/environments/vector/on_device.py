"""The `torch` preset: whole screens from other environments, processed in one batch."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from dqn.environments.spec import Spaces
from dqn.environments.vector.interface import Environments, StepResult
from dqn.preprocessing.torch_frames import torch_pictures
from dqn.system.arrays import Array


class OnDeviceEnvironments:
    def __init__(self, screens: Environments, spaces: Spaces, device: torch.device) -> None:
        self.num_envs, self.spaces = screens.num_envs, spaces
        self.description = f"{screens.description}, with screens processed in a batch on {device}"
        self._screens, self._device = screens, device

    def reset(self, seeds: Mapping[int, int]) -> Array:
        return self._process(self._screens.reset(seeds))

    def send(self, actions: NDArray[np.int64]) -> None:
        self._screens.send(actions)

    def recv(self) -> StepResult:
        result = self._screens.recv()
        last = {env: self._process(each[None])[0] for env, each in result.final_frames.items()}
        return replace(result, frames=self._process(result.frames), final_frames=last)

    def close(self) -> None:
        self._screens.close()

    def _process(self, screens: Array) -> Array:
        """uint8 [N, H, W, 3] to [N, *frame_shape]."""
        height, width, *channels = self.spaces.frame_shape
        batch = torch.from_numpy(screens).to(self._device)
        return torch_pictures(batch, (height, width), grey=not channels).cpu().numpy()
