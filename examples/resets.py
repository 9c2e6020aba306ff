"""Shrink and perturb (Ash and Adams 2020), as SR-SPR and BBF use it.

cd examples && dqn train game=Pong recipe=drq +callbacks.resets._target_=resets.Resets
"""

import torch

import dqn


class Resets(dqn.Callback):
    """The head is drawn anew, and the trunk keeps a share of its weights."""

    capturable = True  # it only changes weights in place, between steps

    def __init__(self, every_updates=40_000, kept=0.5):
        self.every_updates, self.kept = every_updates, kept
        self.count = 0

    @torch.no_grad()
    def on_step(self, trainer):
        if trainer.updates < (self.count + 1) * self.every_updates:
            return
        self.count += 1
        agent = trainer.agent
        for network in (agent.online, agent.target):
            fresh = agent.fresh_network()
            for name, weight in network.named_parameters():
                kept = 0 if name.startswith("head.") else self.kept
                weight.lerp_(fresh.get_parameter(name), 1 - kept)  # in place, always
        agent.optimizer.reset()
        trainer.log("resets/count", self.count)

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]
