# @package hydra.launcher
n_jobs: -1          # one for each GPU; with none, as many as the cores and the memory allow
batch_size: 1       # or the quick jobs that are already finished would make it batch the slow ones
