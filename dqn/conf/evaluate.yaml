# `python -m dqn.evaluate --help` describes each setting.
defaults:
  - _self_
  - protocol: stored
  - command

checkpoint: ???
which: best
game: null
network: null
wrappers: null
episodes: 30
out: null
video: null
window: false
show_agent: false
human: atari57
seed: 0
device: auto
learner: auto

# The files in protocol/ set these.
protocol: ???
epsilon: null
env:
  sticky: null
  noop_max: null
  max_episode_frames: null
  num_envs: auto

hydra:
  help:
    template: |
      Score trained policies on full episodes, and record them.

      Examples:
        python -m dqn.evaluate checkpoint=pretrained/pong window=true
        python -m dqn.evaluate checkpoint=runs/pong-quick-seed0
        python -m dqn.evaluate checkpoint=last.safetensors episodes=100 out=scores.json
        python -m dqn.evaluate checkpoint=runs protocol=sticky epsilon=0.01
        python -m dqn.evaluate checkpoint=best.safetensors episodes=1 video=play.mp4 show_agent=true

      Protocols (protocol=NAME):

      ${help.choices:protocol}

      ${help.settings:}
