# `python -m dqn.convert --help` describes each setting.
defaults:
  - _self_
  - preprocess: null  # Hydra takes preprocess=NAME for a file of that folder, in any command
  - command

source: ???
game: null
network: null
out: ???

# What other people's files do not say.
preprocess: null
size: null
color: null
pixel_max: null
part: null

hydra:
  help:
    template: |
      Import a DQN from Stable-Baselines3, CleanRL or any state dict, or export a policy to ONNX.

      Examples:
        python -m dqn.convert source=model.zip game=Pong out=pong.safetensors
        python -m dqn.convert source=dqn_atari.cleanrl_model game=Pong out=pong.safetensors
        python -m dqn.convert source=model.pt game=Pong preprocess=sb3 out=pong.safetensors
        python -m dqn.convert source=runs/pong-quick-seed0 out=pong.onnx

      ${help.settings:}
