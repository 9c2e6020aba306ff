"""Bootstrapped DQN (Osband et al. 2016): each episode follows one of several heads.

cd examples && dqn train game=Pong +callbacks.heads._target_=bootstrapped.Bootstrapped

Each head learns from its own share of the transitions. Evaluation plays the network's own output,
which learns from all of them.
"""

import torch
import torch.nn.functional as F
from torch import nn

import dqn


class Bootstrapped(dqn.Callback):
    def __init__(self, heads=10, share=0.5):
        self.heads, self.share = heads, share

    def on_start(self, trainer):
        network, config = trainer.agent.online, trainer.config
        units = config.network.hidden_units * (2 if config.network.dueling else 1)
        # What is attached to the network is trained, saved, and copied to the target network.
        network.heads = nn.Linear(units, self.heads * network.num_actions)
        self.following = torch.zeros(config.env.num_envs, dtype=torch.int64)

    def q_values(self, network, hidden):
        """[B, heads, actions]"""
        return network.heads(hidden).unflatten(1, (self.heads, -1))

    @torch.no_grad()
    def choose_actions(self, trainer, choice):
        drawn = torch.randint_like(self.following, self.heads)
        self.following = torch.where(choice.is_first.cpu(), drawn, self.following)
        if not trainer.updates:
            return choice.actions  # the warm-up stays random
        network = trainer.agent.online
        q_values = self.q_values(network, network.hidden(choice.observations))
        return q_values[range(len(q_values)), self.following].argmax(dim=1)

    def collect(self, trainer, steps):
        mask = torch.rand(len(steps.actions), self.heads) < self.share
        return steps._replace(extras={**steps.extras, "mask": mask})

    def extra_loss(self, update):
        batch, target = update.batch, update.target
        with torch.no_grad():
            later = self.q_values(target, target.hidden(batch.next_observations)).amax(dim=2)
            targets = batch.returns[:, None] + batch.discounts[:, None] * later
        taken = self.q_values(update.online, update.hidden)[range(len(targets)), :, batch.actions]
        return (F.huber_loss(taken, targets, reduction="none") * batch.extras["mask"]).mean(dim=1)

    def state_dict(self):
        return {"following": self.following}

    def load_state_dict(self, state):
        self.following = state["following"]
