# @package _global_
# IQN (Dabney et al. 2018): `c51`, but for what is below.
# Origin: [zoo], DeepMind's dqn_zoo, iqn. docs/recipes.md lists the departures.
defaults: [c51, _self_]
recipe: iqn

network:
  head: iqn                         # [zoo]
  iqn_samples: 64                   # quantile fractions: online, target and in acting [zoo]
  iqn_cosines: 64                   # [zoo]

optimizer:
  lr: 5.0e-5                        # [zoo]
  max_gradient_norm: null           # [zoo]

replay:
  warmup_steps: 20_000              # steps [zoo]
