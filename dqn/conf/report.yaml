# `python -m dqn.report --help` describes each setting.
defaults:
  - _self_
  - command

runs: runs
out: report
scores: evaluation
x: frames
human: atari57
labels: []
metrics: []
reference: []
smoothing_frames: null
figure:
  width_inches: null
  height_inches: null
  font: sans-serif
  font_size_points: 8

hydra:
  help:
    template: |
      Compare training runs: learning curves, final scores, and statistics over seeds and games.

      Examples:
        python -m dqn.report runs=runs out=report
        python -m dqn.report 'runs=[runs/baseline,runs/double]' x=hours
        python -m dqn.report reference=nature human=nature
        python -m dqn.report 'reference=[dqn_adam,rainbow]' scores=training
        python -m dqn.report figure.width_inches=5.8 figure.font=serif figure.font_size_points=9

      ${help.settings:}
