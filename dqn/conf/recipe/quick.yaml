# @package _global_
# Learns Pong on a laptop's CPU. For a first run or a quick check, not for comparing with
# published scores.
# Origins: [nature], as that recipe; [rainbow], Hessel et al. 2018; [ours], chosen on Pong.
recipe: quick
steps: 600_000                      # steps, or 2.4M frames [ours]

preprocess:
  clip_reward: sum                  # [nature]

env:
  num_envs: 16                      # environments; fixed, so it learns alike on any machine [ours]
  sticky: 0.0                       # probability per frame [nature]
  noop_max: 30                      # frames [nature]
  max_episode_frames: 108_000       # frames, 30 minutes [nature]
  terminal_on_life_loss: true       # [nature]

network:
  channels: [16, 32, 32]            # filters, half of Nature's [ours]
  hidden_units: 256                 # in each stream [ours]
  padding: valid                    # [nature]
  init: fan_in                      # [nature]
  standardize_pixels: true          # [ours]
  dueling: true                     # [rainbow]

agent:
  discount: 0.99                    # per step [nature]
  n_step: 5                         # steps [ours]
  double: false
  loss: huber                       # [nature]
  batch_size: 32                    # transitions [nature]
  update_every_steps: 8             # steps [ours]
  target_sync_every_steps: 1_000    # steps, or 125 updates [ours]

optimizer:
  name: adam                        # [rainbow]
  lr: 2.5e-4                        # [ours]
  eps: 1.5e-4                       # [rainbow]
  gradient_decay: 0.9               # per update [rainbow]
  square_decay: 0.999               # per update [rainbow]

exploration:
  initial_epsilon: 1.0              # probability [nature]
  final_epsilon: 0.01               # [ours]
  decay_steps: 40_000               # steps [ours]
  decay_after_warmup: true          # [nature]

replay:
  capacity: 100_000                 # steps [ours]
  warmup_steps: 10_000              # steps [ours]

eval:
  every_steps: 50_000               # steps; often, as the score swings between policies [ours]
  episodes: 8                       # episodes [ours]
  epsilon: 0.001                    # [rainbow]
  max_episode_frames: 36_000        # frames, 10 minutes, for policies that never serve [ours]
