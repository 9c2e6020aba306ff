# @package _global_
# The conditions stored with the weights: those of the run's own evaluations.
protocol: stored
