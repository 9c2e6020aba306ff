"""A policy's network as an ONNX file, checked against onnxruntime before it is written."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from dqn.config.validation import to_plain
from dqn.networks.q_network import QNetwork
from dqn.policies.policy import Policy
from dqn.storage.atomic import write_whole

_TOLERANCE = 1e-4


def export_onnx(policy: Policy, out: Path) -> float:
    """`observations` [N, *observation_shape] to `q_values`. Returns the largest gap in those."""
    rng, shape = np.random.default_rng(0), (3, *policy.observation_shape)
    is_bytes = policy.info.spaces.dtype == "uint8"
    sample = rng.integers(256, size=shape) if is_bytes else rng.normal(size=shape)
    sample = sample.astype(policy.info.spaces.dtype)

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists optional packages
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            _Portable(policy).eval(),
            (torch.from_numpy(sample[:2]),),
            input_names=["observations"],
            output_names=["q_values"],
            dynamic_shapes=[{0: "batch"}],
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    model.metadata_props.add(key="dqn", value=json.dumps(to_plain(policy.info)))
    content = model.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    [theirs], ours = session.run(None, {"observations": sample}), policy.q_values(sample)
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=_TOLERANCE * max(1, abs(ours).max()))
    write_whole(out, content)
    return float(abs(theirs - ours).max())


class _Portable(nn.Module):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        info = policy.info
        self._stack_shape = (info.preprocess.stack, *info.spaces.frame_shape)
        # A plain network: the policy's own reads four bytes as one int32, which ONNX cannot.
        self.network = QNetwork(info.network, info.preprocess, info.spaces).requires_grad_(False)
        self.network.load_state_dict(policy.network.state_dict())

    def forward(self, observations: Tensor) -> Tensor:
        q_values: Tensor = self.network(observations.reshape(-1, *self._stack_shape))
        return q_values
