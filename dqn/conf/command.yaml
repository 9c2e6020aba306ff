# What Hydra does in every command: it makes no folders or log files of its own.
defaults:
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: runs/.sweeps/${now:%Y-%m-%d_%H-%M-%S.%f}
    subdir: .
