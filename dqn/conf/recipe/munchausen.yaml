# @package _global_
# Munchausen DQN (Vieillard et al. 2020): `dopamine`, but for what is below.
# Origin: [code], the authors' munchausen_rl. docs/recipes.md lists the departures.
defaults: [dopamine, _self_]
recipe: munchausen

agent:
  loss: huber                       # [code]
  munchausen: true                  # [code]
  munchausen_temperature: 0.03      # [code]
  munchausen_scale: 0.9             # [code]
  munchausen_floor: -1.0            # [code]

optimizer:
  lr: 5.0e-5                        # [code]
  eps: 3.125e-4                     # [code]
