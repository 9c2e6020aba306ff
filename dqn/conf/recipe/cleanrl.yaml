# @package _global_
# The DQN of CleanRL (Huang et al. 2022).
# Origins: [script], its cleanrl/dqn_atari.py; [default], one that the script takes from torch
# or ale-py; [ours]. docs/recipes.md lists the departures.
recipe: cleanrl
steps: 10_000_000                   # steps, or 40M frames [script]

preprocess:
  clip_reward: sum                  # to its sign [script]

env:
  sticky: 0.0                       # probability per frame [script]
  noop_max: 30                      # frames [script]
  max_episode_frames: 108_000       # frames, 30 minutes [default]
  terminal_on_life_loss: true       # [script]

network:
  channels: [32, 64, 64]            # filters of 8x8/4, 4x4/2 and 3x3/1 [script]
  hidden_units: 512                 # [script]
  padding: valid                    # [script]
  init: fan_in                      # [default]
  standardize_pixels: false
  dueling: false

agent:
  discount: 0.99                    # per step [script]
  n_step: 1                         # steps
  double: false
  loss: mse                         # [script]
  batch_size: 32                    # transitions [script]
  update_every_steps: 4             # steps [script]
  target_sync_every_steps: 1_000    # steps, or 250 updates [script]

optimizer:
  name: adam                        # [script]
  lr: 1.0e-4                        # [script]
  eps: 1.0e-8                       # [default]
  gradient_decay: 0.9               # per update [default]
  square_decay: 0.999               # per update [default]

exploration:
  initial_epsilon: 1.0              # probability [script]
  final_epsilon: 0.01               # [script]
  decay_steps: 1_000_000            # steps, a tenth of its budget [script]
  decay_after_warmup: false         # [script]

replay:
  capacity: 1_000_000               # steps [script]
  warmup_steps: 80_000              # steps [script]

eval:
  every_steps: 1_000_000            # steps [ours]
  episodes: 10                      # episodes [script]
  epsilon: 0.01                     # [script]
  max_episode_frames: 108_000       # frames, as in training [default]
