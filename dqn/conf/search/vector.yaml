# @package _global_
# A search space for recipe=vector. Copy it for one of your own (docs/sweeps.md).
hydra:
  sweeper:
    params:
      optimizer.lr: tag(log, interval(1e-5, 1e-2))
      agent.n_step: choice(1, 3, 10, 20)
      agent.target_sync_every_steps: choice(250, 1000, 4000)
