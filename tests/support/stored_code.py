"""The user's code that the stored runs in tests/fixtures name. Keep what it computes and saves."""

import torch
from torch import nn

import dqn


class Shrinks(dqn.Callback):
    """Keeps state of every kind, logs, and changes a weight between steps."""

    def __init__(self, share=0.99):
        self._share = share
        self.state = {"calls": 0, "steps": [], "pair": (1, "a"), "total": torch.zeros(2)}

    def on_step(self, trainer):
        self.state["calls"] += 1
        self.state["total"] += 1
        trainer.log("shrinks/calls", self.state["calls"])
        if trainer.steps % 100 == 0:
            self.state["steps"].append(trainer.steps)
            trainer.agent.online.conv2.weight.data.mul_(self._share)

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


class PredictsReward(dqn.Callback):
    def __init__(self, weight=0.5):
        self.weight, self.updates = weight, 0

    def on_start(self, trainer):
        self.probe = nn.Linear(trainer.agent.online.num_features, 1)
        trainer.agent.train_also(self.probe)

    def extra_loss(self, update):
        self.updates += 1
        losses = (self.probe(update.features)[:, 0] - update.sequence.rewards[:, 0]) ** 2
        update.log("probe/loss", losses)
        return self.weight * losses

    def state_dict(self):
        return {"updates": self.updates}

    def load_state_dict(self, state):
        self.updates = state["updates"]


class ScaledLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(()))

    def forward(self, q_values, actions, targets):
        errors = q_values.gather(1, actions[:, None])[:, 0] - targets
        return errors**2 * (-self.log_scale).exp() + self.log_scale
