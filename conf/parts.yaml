# The parts that DQN's successors add, all switched off. A recipe or an override switches them on,
# and docs/agents.md explains them. The numbers are those of DeepMind's dqn_zoo unless marked.
network:
  trunk: nature                     # or mnih2013, data_efficient, impala, grid
  spectral_norm: false              # in impala's residual blocks
  layer_norm: false
  output_bias: true                 # false leaves the output layers' biases at zero
  shared_hidden: false              # true gives dueling's two streams one hidden layer
  noisy: false
  noise_scale: 0.1                  # sigma at the start, times sqrt(fan-in)
  head: scalar                      # or c51, qrdqn, iqn
  atoms: 51                         # for c51
  value_range: [-10, 10]            # of clipped returns, for c51
  quantiles: 201                    # for qrdqn
  iqn_samples: 64                   # quantile levels in each pass
  iqn_cosines: 64                   # in a level's embedding
  custom:
    _target_: null                  # module.Name of a network of your own
  custom_part: whole                # or trunk: yours gives features, to the built-in head

agent:
  target_tau: null                  # a Polyak target: the share that it moves after each update
  munchausen: false
  munchausen_temperature: 0.03      # tau [Vieillard et al. 2020]
  munchausen_scale: 0.9             # alpha [the same]
  munchausen_floor: -1.0            # of tau * log pi [the same]
  munchausen_online: false          # true takes that pi from the online network, not the target
  custom_loss:
    _target_: null                  # module.name of a loss of your own

optimizer:
  max_gradient_norm: null           # over all weights together
  weight_decay: 0.01                # for name=adamw [torch's default]
  final_lr: null                    # to which lr moves linearly
  decay_steps: 100%                 # of `steps`, in which it does

exploration:
  schedule: linear                  # or exponential, with decay_steps as its time constant
  stop_steps: null                  # from which epsilon is 0
  random_warmup: false              # true acts at random until learning starts, whatever epsilon is

replay:
  prioritized: false
  alpha: 0.6                        # exponent of the priorities
  initial_beta: 0.4                 # exponent of the importance weights
  final_beta: 1.0
  beta_steps: 100%                  # of `steps`, from the one to the other
