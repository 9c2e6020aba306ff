defaults:
  - _self_
  - protocol: stored
  - command

checkpoint: ???     # a policy file, a run, a folder of either, or pretrained/pong
which: best         # of each run's policies; or last, snapshots
game: null          # needed only to allow the import of a module:Name-v0 environment
network: null       # or that of a module.Name network; either may be a list, [a,b]
episodes: 30        # whole games
out: null           # a JSON file for the scores
video: null         # an .mp4 or .gif file for the first game
window: false       # true plays live in a window, at true speed
show_agent: false   # put the agent's input and Q-values beside the screen
human: atari57      # the table of human and random scores; or nature
seed: 0
device: auto        # or cpu, cuda, cuda:N, mps
learner: auto       # what computes the Q-values: torch or compiled, as in dqn.train

# The protocol. A part that is null is taken from the policy file.
protocol: ???
epsilon: null
env:
  sticky: null
  noop_max: null
  max_episode_frames: null
  num_envs: auto    # games played at once; the scores do not depend on it

hydra:
  help:
    template: |
      Score trained policies on whole games, and film them.

      Examples:
        python -m dqn.evaluate checkpoint=pretrained/pong window=true
        python -m dqn.evaluate checkpoint=runs/pong-quick-seed0
        python -m dqn.evaluate checkpoint=last.safetensors episodes=100 out=scores.json
        python -m dqn.evaluate checkpoint=runs protocol=sticky epsilon=0.01
        python -m dqn.evaluate checkpoint=best.safetensors episodes=1 video=play.mp4 show_agent=true

      Protocols (protocol=NAME): stored, nature, noops, sticky

      Settings, each of which can be overridden as key=value:

      $CONFIG
