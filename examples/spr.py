"""A loss in the style of SPR (Schwarzer et al. 2021): predict the features of the next K steps.

cd examples && dqn train game=Pong recipe=der +callbacks.spr._target_=spr.SelfPrediction
"""

import torch
import torch.nn.functional as F
from torch import nn

import dqn


class SelfPrediction(dqn.Callback):
    capturable = True  # it reads nothing back from the device, and keeps no Python state

    def __init__(self, sequence_steps=5, weight=2.0, width=256):
        self.sequence_steps, self.weight, self.width = sequence_steps, weight, width

    def on_start(self, trainer):
        network, width = trainer.agent.online, self.width
        self.project = nn.Linear(network.num_features, width)
        self.embed = nn.Embedding(network.num_actions, width)
        self.transition, self.predict = nn.GRUCell(width, width), nn.Linear(width, width)
        for module in (self.project, self.embed, self.transition, self.predict):
            trainer.agent.train_also(module)

    def extra_loss(self, update):
        sequence, latent, total = update.sequence, self.project(update.features), 0
        counts = sequence.valid & ~sequence.terminal
        for k in range(self.sequence_steps):
            latent = self.transition(self.embed(sequence.actions[:, k]), latent)
            with torch.no_grad():
                real = self.project(update.target.features(sequence.observations[:, k + 1]))
            total = total + counts[:, k] * (1 - F.cosine_similarity(self.predict(latent), real))
        update.log("spr/loss", total)
        return self.weight * total
