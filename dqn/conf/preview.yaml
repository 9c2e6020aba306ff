# `python -m dqn.preview --help` describes each setting.
defaults:
  - _self_
  - preprocess: standard
  - command

game: ???
out: presets.png
steps: 50
seed: 0

env:
  sticky: 0.0
  noop_max: 30
  max_episode_frames: 108_000

hydra:
  help:
    template: |
      Draw what the agent sees: the raw screen beside each preset's frame stack.

      Examples:
        python -m dqn.preview game=Pong out=presets.png
        python -m dqn.preview game=Breakout preprocess.color=rgb 'preprocess.size=[96,72]'
        python -m dqn.preview game=Seaquest preprocess=background steps=300

      preprocess.KEY=VALUE changes every preset. preprocess=NAME shows only one of these:

      ${help.choices:preprocess}

      ${help.settings:}
