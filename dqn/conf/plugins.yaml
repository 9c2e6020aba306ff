# The defaults of the launchers and the sweeper. Override one as usual: hydra.launcher.n_jobs=2
# They apply when a sweep starts, so its multirun.yaml shows them and `--cfg hydra` does not.

hydra/launcher/joblib:
  n_jobs: -1          # one for each GPU; with none, as many as the cores and the memory allow

hydra/launcher/submitit_slurm:
  name: dqn
  gpus_per_node: 1
  cpus_per_task: 16         # the emulator's threads
  mem_gb: 0                 # 0: the largest replay of the sweep, and 6 GB
  timeout_min: 0            # 0: 30 minutes, and one for each 120,000 steps, up to a day
  signal_delay_s: 120       # before the time limit, to save in
  max_num_timeout: 100      # requeues
  stderr_to_stdout: true
  setup:                    # the srun of Slurm 22.05 to 23.02 does not inherit cpus_per_task
    - test -z "$SLURM_CPUS_PER_TASK" || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

hydra/sweeper/optuna:
  direction: maximize       # the mean score of the final evaluation
  storage: sqlite:///runs/studies.db
  study_name: null          # named after the game, the recipe, the space and the fixed settings
  n_trials: 20              # in all, over any number of commands
  n_jobs: 0                 # trials drawn together; 0: as many as the launcher runs at once
  max_failure_rate: 1.0     # a trial that diverges ends no study
