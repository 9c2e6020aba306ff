"""Policies to play, stored or made up, and `dqn.evaluate` in this process."""

import json
from dataclasses import replace
from pathlib import Path

import hydra
import torch

from dqn.cli.common import read_settings
from dqn.config.settings import EvaluateConfig
from dqn.evaluation.command import score_checkpoint
from dqn.policies.policy import load_policy
from tests.helpers import CPU


def evaluate(checkpoint, *overrides):
    with hydra.initialize_config_module("dqn.conf", version_base="1.3"):
        composed = hydra.compose("evaluate", [f"checkpoint='{checkpoint}'", *overrides])
    config = read_settings(EvaluateConfig, composed, "")
    score_checkpoint(config)
    return config.out and json.loads(config.out.read_text())


# Files of the first release. They must open and play for good: never regenerate them.
VERSION_1 = Path(__file__).parent.parent / "fixtures" / "policy_v1.safetensors"
FIXTURES = Path(__file__).parent.parent / "fixtures"


def policy_with(**protocol):
    policy = load_policy(VERSION_1, CPU)
    policy.info = replace(policy.info, protocol=replace(policy.info.protocol, **protocol))
    return policy


def twitchy(observations):
    """Q-values that change with any pixel of any frame, and with the order of the frames."""
    checksum = (observations.sum(dim=(2, 3)) * torch.tensor([1, 3, 5, 7])).sum(dim=1)
    return torch.nn.functional.one_hot(checksum % 11 % 4, 4).float()
