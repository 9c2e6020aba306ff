# @package _global_
# For small grids, such as MinAtar's and MiniGrid's: `nature`, but for what is below.
# Origins: [minatar], the DQN example of Young and Tian 2019; [ours].
# docs/recipes.md lists the departures.
defaults: [nature, _self_]
recipe: minatar
steps: 5_000_000                    # steps [minatar]
precision: float32                  # layers this small gain nothing from bfloat16
threads: 1                          # or from threads

preprocess:
  name: grid
  source: grid
  stack: 1                          # the grid is the whole state [minatar]
  clip_reward: none                 # [minatar]

env:
  num_envs: 16                      # environments; fixed, so it learns alike on any machine [ours]
  max_episode_frames: 10_000        # steps [ours]

network:
  channels: [16, 16, 16]            # the first is the filters of the one 3x3 convolution [minatar]
  hidden_units: 128                 # [minatar]

agent:
  update_every_steps: 1             # step [minatar]
  target_sync_every_steps: 1_000    # steps [minatar]

optimizer:
  name: adam                        # [ours]
  eps: 3.125e-4                     # 0.01 / 32, as in `c51` [ours]
  gradient_decay: 0.9               # per update [ours]
  square_decay: 0.999               # per update [ours]

exploration:
  decay_steps: 100_000              # steps [minatar]

replay:
  capacity: 100_000                 # steps [minatar]
  warmup_steps: 5_000               # steps [minatar]

eval:
  every_steps: 100_000              # steps [ours]
  episodes: 32                      # episodes [ours]
  epsilon: 0.001                    # [ours]
  max_episode_frames: 10_000        # steps, as in training [ours]
