"""Random network distillation (Burda et al. 2019): a bonus for frames that are new.

cd examples && dqn train game=MontezumaRevenge +callbacks.rnd._target_=rnd.RND

The bonus is added once, as a step is stored. The logged scores stay the game's own.
"""

import torch
from torch import nn

import dqn


class RND(dqn.Callback):
    def __init__(self, weight=0.1, width=64):
        self.weight, self.width = weight, width
        self.total, self.count = 0.0, 0  # of the errors so far, whose mean scales the bonus

    def on_start(self, trainer):
        size = trainer.agent.online.observation_shape[1:].numel()
        self.fixed, self.predictor = (self.make_network(size) for _ in range(2))
        trainer.agent.train_also(self.fixed.requires_grad_(False))  # so it is saved too
        trainer.agent.train_also(self.predictor)

    def make_network(self, size):
        width = self.width
        return nn.Sequential(
            nn.Flatten(), nn.Linear(size, width), nn.ReLU(), nn.Linear(width, width)
        )

    def errors(self, observations):
        """[B], of each stack's newest frame."""
        frames = observations[:, -1]
        frames = frames if frames.is_floating_point() else frames / 255
        return (self.predictor(frames) - self.fixed(frames)).square().mean(dim=1)

    @torch.no_grad()
    def collect(self, trainer, steps):
        errors = self.errors(steps.next_observations) * ~steps.terminal
        self.total, self.count = self.total + errors.sum().item(), self.count + len(errors)
        bonus = self.weight * errors / (self.total / self.count + 1e-8)
        trainer.log("rnd/bonus", bonus.mean())
        return steps._replace(rewards=steps.rewards + bonus)

    def extra_loss(self, update):
        return self.errors(update.batch.observations)

    def state_dict(self):
        return {"total": self.total, "count": self.count}

    def load_state_dict(self, state):
        self.total, self.count = state["total"], state["count"]
