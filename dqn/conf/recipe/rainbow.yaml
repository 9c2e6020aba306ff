# @package _global_
# Rainbow (Hessel et al. 2018): `c51`, but for what is below.
# Origins: [zoo], DeepMind's dqn_zoo, rainbow; [ours]. docs/recipes.md lists the departures.
defaults: [c51, _self_]
recipe: rainbow

network:
  dueling: true                     # [zoo]
  noisy: true                       # [zoo]
  noise_scale: 0.1                  # [zoo]
  output_bias: false                # or it would drown the noise in an untrained network [zoo]

agent:
  n_step: 3                         # steps [zoo]
  double: true                      # [zoo]
  target_sync_every_steps: 8_000    # steps, or 2,000 updates [zoo]

optimizer:
  lr: 6.25e-5                       # [zoo]
  eps: 1.5625e-4                    # 0.005 / 32 [zoo]

exploration:
  initial_epsilon: 0.0              # the noise explores [zoo]
  final_epsilon: 0.0                # [zoo]

replay:
  warmup_steps: 20_000              # steps [zoo]
  prioritized: true                 # by the loss [zoo]
  alpha: 0.5                        # [zoo]
  initial_beta: 0.4                 # rising to 1 [zoo]
  beta_steps: 50_000_000            # steps, its whole budget [zoo]

eval:
  epsilon: 0.001                    # since the noise is off in evaluation [ours]
