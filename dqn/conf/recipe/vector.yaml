# @package _global_
# For small Gymnasium tasks whose observations are vectors, such as CartPole-v1.
# Origins: [nature], as that recipe; [ours], chosen on CartPole-v1.
recipe: vector
steps: 70_000                       # steps [ours]
precision: float32                  # layers this small gain nothing from bfloat16
threads: 1                          # or from threads

preprocess:
  stack: 1                          # the vector is the whole state [ours]
  clip_reward: none                 # [ours]

env:
  num_envs: 16                      # environments; fixed, so it learns alike on any machine [ours]
  sticky: 0.0                       # for Atari only
  noop_max: 0                       # for Atari only
  max_episode_frames: 10_000        # steps, for environments with no time limit [ours]
  terminal_on_life_loss: false      # for Atari only

network:
  channels: [16, 32, 32]            # filters, for screens only
  hidden_units: 128                 # in each of two hidden layers [ours]
  padding: valid                    # for screens only
  init: fan_in                      # [nature]
  standardize_pixels: false         # for screens only
  dueling: true                     # [ours]
  value_range: [-340, 340]          # for head=c51: rewards of 1, over 1 - discount [ours]

agent:
  discount: 0.997                   # per step; far enough ahead to see the cart drift off [ours]
  n_step: 20                        # steps [ours]
  double: true                      # [ours]
  loss: mse                         # [ours]
  batch_size: 128                   # transitions [ours]
  update_every_steps: 8             # steps [ours]
  target_sync_every_steps: 500      # steps [ours]

optimizer:
  name: adam                        # [ours]
  lr: 1.0e-3                        # [ours]
  eps: 1.0e-8                       # torch's default
  gradient_decay: 0.9               # per update; torch's default
  square_decay: 0.999               # per update; torch's default

exploration:
  initial_epsilon: 1.0              # probability [nature]
  final_epsilon: 0.05               # [ours]
  decay_steps: 30_000               # steps [ours]
  decay_after_warmup: true          # [nature]

replay:
  capacity: 100_000                 # steps [ours]
  warmup_steps: 1_000               # steps [ours]

eval:
  every_steps: 10_000               # steps [ours]
  episodes: 16                      # episodes [ours]
  epsilon: 0.0                      # [ours]
  max_episode_frames: 10_000        # steps, as in training [ours]
