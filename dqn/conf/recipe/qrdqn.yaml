# @package _global_
# QR-DQN (Dabney et al. 2018): `c51`, but for what is below.
# Origin: [zoo], DeepMind's dqn_zoo, qrdqn. docs/recipes.md lists the departures.
defaults: [c51, _self_]
recipe: qrdqn

network:
  head: qrdqn                       # [zoo]
  quantiles: 201                    # [zoo]

optimizer:
  lr: 5.0e-5                        # [zoo]
