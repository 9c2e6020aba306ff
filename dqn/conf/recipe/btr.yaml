# @package _global_
# Beyond the Rainbow (Clark et al. 2025): `rainbow`, but for what is below.
# Origins: [code], the authors' BeyondTheRainbowICML; [ours]. docs/recipes.md lists the departures.
defaults: [rainbow, _self_]
recipe: btr
precision: fastest                  # torch does most of the work, and bfloat16 speeds it up [ours]

env:
  num_envs: 64                      # environments [code]
  sticky: 0.25                      # probability per frame [code]
  terminal_on_life_loss: false      # [code]

network:
  trunk: impala                     # [code]
  channels: [32, 64, 64]            # filters, twice Impala's [code]
  spectral_norm: true               # [code]
  noise_scale: 0.5                  # [code]
  output_bias: true                 # [code]
  head: iqn                         # [code]
  iqn_samples: 8                    # quantile fractions [code]

agent:
  discount: 0.997                   # per step [code]
  double: false                     # [code]
  munchausen: true                  # with its paper's three numbers [code]
  munchausen_online: true           # [code]
  batch_size: 256                   # transitions [code]
  update_every_steps: 64            # steps [code]
  target_sync_every_steps: 32_000   # steps, or 500 updates [code]

optimizer:
  lr: 1.0e-4                        # [code]
  eps: 1.953125e-5                  # 0.005 / 256 [code]

exploration:
  schedule: exponential             # [code]
  initial_epsilon: 1.0              # probability, beside the noise [code]
  final_epsilon: 0.01               # [code]
  decay_steps: 2_000_000            # steps, the time constant [code]
  decay_after_warmup: false         # [code]
  stop_steps: 25_000_000            # steps, half of its budget [code]

replay:
  capacity: 1_048_576               # steps [code]
  warmup_steps: 200_000             # steps [code]
  alpha: 0.2                        # [code]
  initial_beta: 0.2                 # [code]
  final_beta: 0.2                   # [code]

eval:
  epsilon: 0.0                      # [code], at the end of training
