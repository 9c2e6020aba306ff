# @package hydra.launcher
name: dqn
gpus_per_node: 1
cpus_per_task: 16         # the emulator's threads
mem_gb: 0                 # 0: the largest replay of the sweep, and 6 GB
timeout_min: 0            # 0: 30 minutes, and one for each 120,000 steps, up to a day
signal_delay_s: 120       # before the time limit, to save in
max_num_timeout: 100      # requeues
stderr_to_stdout: true
