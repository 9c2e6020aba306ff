# @package _global_
# Double DQN (van Hasselt et al. 2016): `nature`, but for what is below.
# Origin: [zoo], DeepMind's dqn_zoo, double_q. docs/recipes.md lists the departures.
defaults: [nature, _self_]
recipe: double

agent:
  double: true                      # [zoo]
  target_sync_every_steps: 30_000   # steps, or 7,500 updates [zoo]

exploration:
  final_epsilon: 0.01               # [zoo]

eval:
  epsilon: 0.01                     # [zoo]
  max_episode_frames: 108_000       # frames, 30 minutes [zoo]
