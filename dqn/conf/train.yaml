# Settings that belong to a run. The algorithm's are in recipe/, and
# `python -m dqn.train --help` describes them all.
defaults:
  - _self_
  - parts
  - preprocess: standard
  - recipe: nature
  - search: null
  - command

game: ???
recipe: ???
seed: 0
device: auto
learner: auto
precision: auto
threads: auto
run_dir: auto
init_from: null
callbacks: {}

env:
  num_envs: auto
  workers: auto
  mode: null
  difficulty: null
  full_action_space: false
  wrappers: []

replay:
  on_host: false

offline:
  source: null

checkpoint:
  every_seconds: 300
  keep_every_steps: 0

log:
  every_steps: 10_000
  clip_seconds: 0

hydra:
  callbacks:
    sweep:
      _target_: dqn.sweeping.hydra_callback.UseOurSweeper
  help:
    template: |
      Train a DQN agent on an Atari game, or on any Gymnasium environment with discrete actions.

      Examples:
        python -m dqn.train game=Pong recipe=quick
        python -m dqn.train game=Breakout seed=1 steps=1e7
        python -m dqn.train game=Seaquest agent.double=true network.dueling=true agent.n_step=3
        python -m dqn.train game=Pong preprocess=pillow 'preprocess.size=[96,72]'
        python -m dqn.train game=CartPole-v1 recipe=vector
        python -m dqn.train -m game=Pong,Breakout recipe=cleanrl seed=0,1,2
        python -m dqn.train -m game=atari5 seed=0,1,2 hydra/launcher=joblib
        python -m dqn.train -m game=CartPole-v1 recipe=vector hydra/sweeper=optuna search=vector

      To resume a run, give the same command again. To extend it, raise steps.

      With -m, game can also be a set of games: atari5, atari26, atari49 or atari57.

      Presets (preprocess=NAME), recipes (recipe=NAME) and search spaces (search=NAME):

      ${help.choices:preprocess,recipe,search}

      A frame is an emulator tick, a step is one decision in one environment, and an update is one
      gradient step.

      ${help.settings:}
