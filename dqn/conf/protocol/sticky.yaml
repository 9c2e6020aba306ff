# @package _global_
# Sticky actions (Machado et al. 2018), with Dopamine's epsilon and time limit.
protocol: sticky
epsilon: 0.001
env:
  sticky: 0.25
  noop_max: 0
  max_episode_frames: 108_000
