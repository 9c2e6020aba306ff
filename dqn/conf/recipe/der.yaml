# @package _global_
# Data-efficient Rainbow (van Hasselt et al. 2019): `rainbow`, but for what is below.
# Origins: [kai], the Kaixhin/Rainbow re-implementation; [dopamine], its DER; [ours].
# docs/recipes.md lists the departures.
defaults: [rainbow, _self_]
recipe: der
steps: 100_000                      # steps, or two hours of play [kai]

env:
  num_envs: 4                       # environments; few, so that each plays many episodes [ours]

network:
  trunk: data_efficient             # 32 and 64 filters of 5x5/5 [kai]
  hidden_units: 256                 # in each stream [kai]
  output_bias: true                 # [kai]

agent:
  n_step: 20                        # steps [kai]
  update_every_steps: 1             # step [kai]
  target_sync_every_steps: 2_000    # steps, or 2,000 updates [kai]

optimizer:
  lr: 1.0e-4                        # [kai]
  eps: 1.5e-4                       # [kai]

exploration:
  random_warmup: true               # the noise alone may find no reward in it [dopamine]

replay:
  capacity: 100_000                 # steps [kai]
  warmup_steps: 1_600               # steps [kai]
  beta_steps: 100_000               # steps, its whole budget [kai]

eval:
  every_steps: 20_000               # steps [ours]
