# @package _global_
# DrQ(epsilon) (Kostrikov et al. 2020; Agarwal et al. 2021): `dopamine`, but for what is below.
# Origin: [gin], Dopamine's labs/atari_100k/configs/DrQ_eps.gin and its agent; [ours].
# docs/recipes.md lists the departures.
defaults: [dopamine, _self_]
recipe: drq
steps: 100_000                      # steps, or two hours of play [gin]

callbacks:
  augment:
    _target_: dqn.augmentation.RandomShift
    pixels: 4                       # [gin]
    intensity: 0.05                 # [gin]

env:
  num_envs: 4                       # environments; few, so that each plays many episodes [ours]
  sticky: 0.0                       # probability per frame [gin]
  noop_max: 30                      # frames [ours]
  terminal_on_life_loss: true       # [gin]

network:
  dueling: true                     # [gin]
  shared_hidden: true               # [gin]

agent:
  n_step: 10                        # steps [gin]
  double: true                      # [gin]
  loss: huber                       # [gin]
  update_every_steps: 1             # step [gin]
  target_tau: 1.0                   # the target is copied after every update [gin]

optimizer:
  lr: 1.0e-4                        # [gin]

exploration:
  decay_steps: 5_000                # steps [gin]

replay:
  capacity: 100_000                 # steps [gin]
  warmup_steps: 1_600               # steps [gin]

eval:
  every_steps: 20_000               # steps [ours]
