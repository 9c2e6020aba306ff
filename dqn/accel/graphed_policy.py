"""A policy whose forward pass is a CUDA graph."""

import threading

import numpy as np
import torch
from numpy.typing import NDArray

from dqn.policies.policy import Policy, in_batches
from dqn.system import cuda_graphs
from dqn.system.arrays import Array
from dqn.system.transfers import download


class GraphedPolicy(Policy):
    """Its Q-values are `Policy`'s, bit for bit. Threads may share it."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy.info, policy.network, policy.device)
        self._forward = cuda_graphs.graphed(self.network, self.device, short_lived=True)
        self._lock = threading.Lock()  # a graph has one input and one output
        blank = np.zeros((1, *self._stack_shape), self.info.spaces.dtype)
        for _ in range(cuda_graphs.EAGER_CALLS + 1):  # another thread would spoil the capture
            self._q_values(blank)

    def _q_values(self, observations: Array) -> NDArray[np.float32]:
        with self._lock, torch.no_grad(), torch.cuda.device(self.device):
            q_values = [self._forward(batch).clone() for batch in in_batches(observations)]
        return download(torch.cat(q_values))[: len(observations)].numpy()
