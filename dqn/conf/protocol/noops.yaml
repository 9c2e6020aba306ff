# @package _global_
# No-op starts with a 30-minute time limit, as in Atari-57 tables, and the epsilon of dqn_zoo's C51.
protocol: noops
epsilon: 0.001
env:
  sticky: 0.0
  noop_max: 30
  max_episode_frames: 108_000
