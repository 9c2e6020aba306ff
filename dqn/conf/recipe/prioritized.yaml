# @package _global_
# Prioritized replay (Schaul et al. 2016): `double`, but for what is below.
# Origin: [zoo], DeepMind's dqn_zoo, prioritized. docs/recipes.md lists the departures.
defaults: [double, _self_]
recipe: prioritized

optimizer:
  lr: 6.25e-5                       # a quarter of Nature's [zoo]
  eps: 6.103515625e-7               # and so a sixteenth of its eps [zoo]

replay:
  prioritized: true                 # by the size of the TD error [zoo]
  alpha: 0.6                        # [zoo]
  initial_beta: 0.4                 # rising to 1 [zoo]
  beta_steps: 50_000_000            # steps, its whole budget [zoo]
