# `python -m dqn.check --help` describes each setting.
defaults:
  - _self_
  - command

device: auto
learner: auto

hydra:
  help:
    template: |
      Find out whether this machine gives correct results, and how fast it trains. You can paste
      the output into a bug report. The exit status is 1 if a check fails.

      Examples:
        python -m dqn.check
        python -m dqn.check device=cpu

      ${help.settings:}
