defaults:
  - _self_
  - command

runs: runs          # a folder, searched to any depth; or a list of them, [a,b]
out: report         # a folder for index.html, figures/ and tables/
scores: evaluation  # or training: the kind that final scores and statistics are made of
x: frames           # or steps; or hours, of wall time
human: atari57      # or nature: the table to normalise by; or range, for games with no human score
labels: []          # a name for each group, in the order of a report without them
metrics: []         # names from metrics.csv to plot, such as train/loss
reference: []       # one or a list of the published agents above

hydra:
  help:
    template: |
      Compare training runs: learning curves, final scores, and statistics over seeds and games.

      Examples:
        python -m dqn.report runs=runs out=report
        python -m dqn.report 'runs=[runs/baseline,runs/double]' x=hours
        python -m dqn.report reference=nature human=nature
        python -m dqn.report 'reference=[dqn_adam,rainbow]' scores=training

      Published agents (reference=NAME):
        nature                                         evaluation scores of Mnih et al. 2015
        dqn_rmsprop, dqn_adam, dqn_adam_2024, rainbow  training curves of Dopamine
        nnabla_dqn, nnabla_double, nnabla_c51,         evaluation curves of nnabla-rl,
          nnabla_qrdqn, nnabla_iqn,                      to 10M frames
          nnabla_munchausen, nnabla_rainbow
        der, drq_eps, spr                              100 runs each on Atari-100k

      Settings, each of which can be overridden as key=value:

      $CONFIG
