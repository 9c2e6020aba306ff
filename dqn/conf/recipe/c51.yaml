# @package _global_
# C51 (Bellemare et al. 2017): `nature`, but for what is below.
# Origin: [zoo], DeepMind's dqn_zoo, c51. docs/recipes.md lists the departures.
defaults: [nature, _self_]
recipe: c51

network:
  head: c51                         # [zoo]
  atoms: 51                         # [zoo]
  value_range: [-10, 10]            # of clipped returns [zoo]

optimizer:
  name: adam                        # [zoo]
  lr: 2.5e-4                        # [zoo]
  eps: 3.125e-4                     # 0.01 / 32 [zoo]
  gradient_decay: 0.9               # per update [zoo]
  square_decay: 0.999               # per update [zoo]
  max_gradient_norm: 10             # [zoo]

exploration:
  final_epsilon: 0.01               # [zoo]

eval:
  epsilon: 0.001                    # [zoo]
  max_episode_frames: 108_000       # frames, 30 minutes [zoo]
