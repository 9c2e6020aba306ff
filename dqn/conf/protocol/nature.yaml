# @package _global_
# No-op starts with a 5-minute time limit (Mnih et al. 2015), beside that paper's human scores.
protocol: nature
human: nature
epsilon: 0.05
env:
  sticky: 0.0
  noop_max: 30
  max_episode_frames: 18_000
