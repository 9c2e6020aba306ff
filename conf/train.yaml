# Settings that belong to a run. The algorithm's are in recipe/; docs/settings.md explains both.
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
device: auto        # or cpu, cuda, cuda:N, mps
learner: auto       # or torch, compiled; auto takes the compiled one on a CPU, wherever it applies
precision: auto     # or float32, bfloat16
threads: auto       # the learner's, on the CPU
run_dir: auto       # runs/GAME-RECIPE-seedN, plus the departures from the recipe
init_from: null     # a policy file or a run, whose weights a new run starts from
callbacks: {}       # add one with +callbacks.NAME._target_=module.Class

env:
  num_envs: auto    # games played at once
  workers: auto     # processes that step them, where ale-py's C++ threads cannot
  mode: null        # ALE's game mode
  difficulty: null  # and its difficulty
  full_action_space: false  # true gives all 18 actions

replay:
  on_host: false    # true keeps it off the GPU even where it would fit

checkpoint:
  every_seconds: 300
  keep_every_steps: 0   # between numbered snapshots of the policy; 0 keeps none

log:
  every_steps: 10_000
  clip_seconds: 0       # of play, logged to TensorBoard at each evaluation

hydra:
  callbacks:
    sweep:
      _target_: dqn.sweeping.supervisor.SweepStart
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

      The same command again continues a run, and a larger steps extends it.

      Sets of games, with -m: atari5, atari26, atari49, atari57.

      Presets (preprocess=NAME), recipes (recipe=NAME) and search spaces (search=NAME):

      $APP_CONFIG_GROUPS
      Settings, each of which can be overridden as key=value. A frame is an emulator tick, a step
      is one decision in one environment, and an update is one gradient step.

      $CONFIG
