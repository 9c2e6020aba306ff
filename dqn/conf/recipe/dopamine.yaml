# @package _global_
# The DQN of Dopamine (Castro et al. 2018) in its JAX form: sticky actions, Adam, squared error.
# Origins: [gin], its jax/agents/dqn/configs/dqn.gin; [code], its agent, networks and
# atari_lib; [ours]. docs/recipes.md lists the departures.
recipe: dopamine
steps: 50_000_000                   # steps, 200 iterations of 250,000 [gin]

preprocess:
  clip_reward: sum                  # [code]

env:
  sticky: 0.25                      # probability per frame [gin]
  noop_max: 0                       # frames [code]
  max_episode_frames: 108_000       # frames, or 27,000 steps [gin]
  terminal_on_life_loss: false      # [code]

network:
  channels: [32, 64, 64]            # filters of 8x8/4, 4x4/2 and 3x3/1 [code]
  hidden_units: 512                 # [code]
  padding: same                     # so 7,744 features, not 3,136 [code]
  init: xavier                      # [code]
  standardize_pixels: false
  dueling: false

agent:
  discount: 0.99                    # per step [gin]
  n_step: 1                         # steps [gin]
  double: false
  loss: mse                         # [code]
  batch_size: 32                    # transitions [gin]
  update_every_steps: 4             # steps [gin]
  target_sync_every_steps: 8_000    # steps, or 2,000 updates [gin]

optimizer:
  name: adam                        # [gin]
  lr: 6.25e-5                       # [gin]
  eps: 1.5e-4                       # [gin]
  gradient_decay: 0.9               # per update [code]
  square_decay: 0.999               # per update [code]

exploration:
  initial_epsilon: 1.0              # probability [code]
  final_epsilon: 0.01               # [gin]
  decay_steps: 250_000              # steps [gin]
  decay_after_warmup: true          # [code]

replay:
  capacity: 1_000_000               # steps [gin]
  warmup_steps: 20_000              # steps [gin]

eval:
  every_steps: 1_000_000            # steps [ours]
  episodes: 10                      # episodes [ours]
  epsilon: 0.001                    # [gin]
  max_episode_frames: 108_000       # frames, as in training [gin]
