# @package _global_
# PQN (Gallici et al. 2025): Q(lambda) over rollouts, with no replay buffer and no target network.
# Origins: [code], the authors' purejaxql, pqn_atari; [nature], as that recipe; [ours].
# docs/recipes.md lists the departures.
defaults: [nature, _self_]
recipe: pqn
steps: 50_000_000                   # steps, or 200M frames [code]

env:
  num_envs: 128                     # environments [code]
  terminal_on_life_loss: true       # [code]

network:
  layer_norm: true                  # before every ReLU [code]
  init: he_lecun                    # [code]

agent:
  rollout_steps: 32                 # steps in each environment, so 4,096 in all [code]
  epochs: 2                         # [code]
  batch_size: 128                   # transitions, so 32 updates in an epoch [code]
  q_lambda: 0.65                    # [code]
  loss: half_mse                    # [code]

optimizer:
  name: radam                       # [code]
  lr: 2.5e-4                        # [code]
  eps: 1.0e-8                       # Optax's default [code]
  gradient_decay: 0.9               # per update; Optax's default [code]
  square_decay: 0.999               # per update; Optax's default [code]
  max_gradient_norm: 10             # [code]

exploration:
  initial_epsilon: 1.0              # probability [code]
  final_epsilon: 0.001              # [code]
  decay_steps: 5_000_000            # steps, a tenth of its budget [code]
  decay_after_warmup: false

replay:
  warmup_steps: 0                   # steps [code]

eval:
  epsilon: 0.001                    # as at the end of training [ours]
  max_episode_frames: 108_000       # frames, as in training [code]
