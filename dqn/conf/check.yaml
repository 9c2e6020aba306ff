# `python -m dqn.check --help` describes each setting.
defaults:
  - _self_
  - command

device: auto
learner: auto

hydra:
  help:
    template: |
      Find out whether this machine gives right and fast results. It takes under two minutes, and
      its output can be pasted into a bug report. The exit status is 1 if a check fails.

      Examples:
        python -m dqn.check
        python -m dqn.check device=cpu

      ${help.settings:}
