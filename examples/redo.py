"""ReDo (Sokar et al. 2023): dormant units get new incoming weights, and outgoing ones of zero.

cd examples && dqn train game=Pong +callbacks.redo._target_=redo.ReDo
"""

import torch

import dqn


class ReDo(dqn.Callback):
    """For the Nature network's convolutions and hidden layer."""

    capturable = True  # its hooks are gone again before the next update
    LAYERS = ("conv1", "conv2", "conv3", "head.hidden", "head.output")

    def __init__(self, every_updates=1000, threshold=0.1):
        self.every_updates, self.threshold = every_updates, threshold
        self.rounds = 0

    @torch.no_grad()
    def on_step(self, trainer):
        if trainer.updates < (self.rounds + 1) * self.every_updates:
            return
        self.rounds += 1
        network, fresh = trainer.agent.online, trainer.agent.fresh_network()
        layers = [network.get_submodule(name) for name in self.LAYERS]
        dormant = self.find_dormant(network, layers[:-1], trainer.replay.sample(64).observations)

        for name, layer, units in zip(self.LAYERS, layers, dormant, strict=False):
            for weight, new in zip(
                layer.parameters(), fresh.get_submodule(name).parameters(), strict=True
            ):
                weight[units] = new[units]
                trainer.agent.optimizer.reset(weight, units.view(-1, *[1] * (weight.ndim - 1)))
        for following, units in zip(layers[1:], dormant, strict=True):
            weight = following.weight
            inputs = units.repeat_interleave(weight.shape[1] // len(units))  # as flattened
            weight[:, inputs] = 0
            trainer.agent.optimizer.reset(weight, inputs.view(1, -1, *[1] * (weight.ndim - 2)))
        trainer.log("redo/recycled_share", torch.cat(dormant).float().mean())

    def find_dormant(self, network, layers, observations):
        """For each layer, a mask of its units."""
        outputs = []
        hooks = [each.register_forward_hook(lambda _, __, y: outputs.append(y)) for each in layers]
        network(observations)
        for hook in hooks:
            hook.remove()
        means = [each.float().relu().movedim(1, 0).flatten(1).mean(dim=1) for each in outputs]
        return [each <= self.threshold * each.mean() for each in means]

    def state_dict(self):
        return {"rounds": self.rounds}

    def load_state_dict(self, state):
        self.rounds = state["rounds"]
