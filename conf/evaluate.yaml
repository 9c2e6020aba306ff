defaults:
  - _self_
  - command

checkpoint: ???     # a policy file, or a run's folder
game: null          # needed only to allow the import of a module:Name-v0 environment
episodes: 30        # whole games
out: null           # a JSON file for the scores
seed: 0
device: auto        # or cpu, cuda, cuda:N, mps

env:
  num_envs: auto    # games played at once; the scores do not depend on it

hydra:
  help:
    template: |
      Score a trained policy on whole games, under the protocol stored with it.

      Examples:
        python -m dqn.evaluate checkpoint=runs/pong-quick-seed0
        python -m dqn.evaluate checkpoint=last.safetensors episodes=100 out=scores.json

      Of a run's folder it plays best.safetensors, or last.safetensors if there is no best.

      Settings, each of which can be overridden as key=value:

      $CONFIG
