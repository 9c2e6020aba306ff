"""A policy whose Q-values come from the kernels."""

import threading

import numpy as np
import torch
from numpy.typing import NDArray

from dqn.accel.compiled import passes
from dqn.accel.compiled.cache import compiled
from dqn.accel.compiled.layout import Layout
from dqn.accel.compiled.network import CompiledNetwork
from dqn.accel.compiled.workspace import Workspace
from dqn.policies.policy import Policy, in_batches
from dqn.system.arrays import Array

_CAPACITY = 32  # observations in one forward pass


class CompiledPolicy(Policy):
    """Every bit of a Q-value depends on its own observation alone. Threads may share it."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy.info, policy.network, policy.device)
        compiled(passes.forward)  # now, and not in several threads at once
        self._layout = Layout(self.network, self.info.spaces.frame_shape)
        self._own = threading.local()

    def _q_values(self, observations: Array) -> NDArray[np.float32]:
        if not hasattr(self._own, "network"):
            workspace = Workspace(self._layout, _CAPACITY, batch_size=0, threads=1)
            self._own.network = CompiledNetwork(self.network, workspace)
        network: CompiledNetwork = self._own.network
        frames = np.ascontiguousarray(observations).reshape(-1, *observations.shape[2:])
        indices = np.arange(len(frames)).reshape(observations.shape[:2])
        with torch.inference_mode():
            outputs = network.outputs(frames, indices)
            # Here torch's last bits depend on the batch's size.
            q_values = [network.read_out(batch).q_values for batch in in_batches(outputs)]
        return torch.cat(q_values)[: len(observations)].numpy()
