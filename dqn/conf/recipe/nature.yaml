# @package _global_
# Mnih et al. 2015, "Human-level control through deep reinforcement learning".
# Origins: [paper]; [lua], the authors' released code; [zoo], DeepMind's dqn_zoo; [ours].
# docs/recipes.md lists the departures.
recipe: nature
steps: 50_000_000                   # steps, or 200M frames [lua]

preprocess:
  clip_reward: sum                  # [paper]

env:
  sticky: 0.0                       # probability per frame [paper]
  noop_max: 30                      # frames [paper]
  max_episode_frames: 108_000       # frames, 30 minutes [zoo]
  terminal_on_life_loss: true       # [paper]

network:
  channels: [32, 64, 64]            # filters of 8x8/4, 4x4/2 and 3x3/1 [paper]
  hidden_units: 512                 # [paper]
  padding: valid                    # [zoo]
  init: fan_in                      # [zoo]
  standardize_pixels: false
  dueling: false

agent:
  discount: 0.99                    # gamma, per step [paper]
  n_step: 1                         # steps
  double: false
  loss: huber                       # [paper]
  batch_size: 32                    # transitions [paper]
  update_every_steps: 4             # steps [paper]
  target_sync_every_steps: 10_000   # steps, or 2,500 updates [lua]

optimizer:
  name: rmsprop                     # [lua]
  lr: 2.5e-4                        # [paper]
  eps: 9.765625e-6                  # 0.01 for a summed loss [lua], so 0.01 / 32^2 for a mean [zoo]
  gradient_decay: 0.95              # per update [lua]
  square_decay: 0.95                # per update [lua]

exploration:
  initial_epsilon: 1.0              # probability [paper]
  final_epsilon: 0.1                # [paper]
  decay_steps: 1_000_000            # steps [lua]
  decay_after_warmup: true          # [lua]

replay:
  capacity: 1_000_000               # steps [lua]
  warmup_steps: 50_000              # steps [lua]

eval:
  every_steps: 1_000_000            # steps [ours]
  episodes: 10                      # episodes [ours]
  epsilon: 0.05                     # [paper]
  max_episode_frames: 18_000        # frames, 5 minutes [paper]
