defaults:
  - _self_
  - command

runs: runs          # a folder, searched to any depth; or a list of them, [a,b]
out: report         # a folder for index.html, figures/ and tables/
scores: evaluation  # or training: the kind that final scores and statistics are made of
x: frames           # or hours, of wall time
human: atari57      # or nature: the table of human and random scores to normalise by
reference: []       # one or a list of nature, dqn_rmsprop, dqn_adam, dqn_adam_2024, rainbow

hydra:
  help:
    template: |
      Compare training runs: learning curves, final scores, and statistics over seeds and games.

      Examples:
        python -m dqn.report runs=runs out=report
        python -m dqn.report 'runs=[runs/baseline,runs/double]' x=hours
        python -m dqn.report reference=nature human=nature
        python -m dqn.report 'reference=[dqn_adam,rainbow]' scores=training

      reference=nature gives the evaluation scores of Mnih et al. 2015. The other references are
      the training curves of Dopamine's agents.

      Settings, each of which can be overridden as key=value:

      $CONFIG
