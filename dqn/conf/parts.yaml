# The extensions that DQN's successors add, all switched off. A recipe or an override switches them
# on, and docs/recipes.md explains them. The numbers are those of DeepMind's dqn_zoo unless marked.
network:
  trunk: nature
  spectral_norm: false
  layer_norm: false
  output_bias: true
  shared_hidden: false
  noisy: false
  noise_scale: 0.1
  head: scalar
  atoms: 51
  value_range: [-10, 10]
  quantiles: 201
  iqn_samples: 64
  iqn_cosines: 64
  custom:
    _target_: null
  custom_part: whole

agent:
  target_tau: null
  rollout_steps: null
  epochs: 2                         # [Gallici et al. 2025]
  q_lambda: 0.0
  munchausen: false
  munchausen_temperature: 0.03      # [Vieillard et al. 2020]
  munchausen_scale: 0.9             # [Vieillard et al. 2020]
  munchausen_floor: -1.0            # [Vieillard et al. 2020]
  munchausen_online: false
  custom_loss:
    _target_: null

optimizer:
  max_gradient_norm: null
  weight_decay: 0.01                # [torch's default]
  final_lr: null
  decay_steps: 100%
  custom:
    _target_: null

exploration:
  schedule: linear
  stop_steps: null
  random_warmup: false

replay:
  prioritized: false
  alpha: 0.6
  initial_beta: 0.4
  final_beta: 1.0
  beta_steps: 100%
