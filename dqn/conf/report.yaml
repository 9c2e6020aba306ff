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

hydra:
  help:
    template: |
      Compare training runs: learning curves, final scores, and statistics over seeds and games.

      Examples:
        python -m dqn.report runs=runs out=report
        python -m dqn.report 'runs=[runs/baseline,runs/double]' x=hours
        python -m dqn.report reference=nature human=nature
        python -m dqn.report 'reference=[dqn_adam,rainbow]' scores=training

      ${help.settings:}
