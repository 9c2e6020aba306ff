defaults:
  - _self_
  - command

source: ???         # a state dict, Stable-Baselines3's .zip, a policy file or a run
game: null          # what it was trained on; the other libraries' files do not say
network: null       # needed only to allow the import of a module.Name network
out: ???            # a .safetensors policy file, or an .onnx network

# What other people's files do not say.
preprocess: null    # the preset that it was trained under; known for SB3's .zip and for CleanRL
size: null          # of its frames, if not the preset's
color: null         # grey or rgb, where the number of channels allows both
pixel_max: null     # 1, as is usual; or 255 for a network that took unscaled pixels
part: null          # how the names of its tensors begin, in a file of several networks

hydra:
  help:
    template: |
      Import a DQN from Stable-Baselines3, CleanRL or any state dict, or export a policy to ONNX.

      Examples:
        python -m dqn.convert source=model.zip game=Pong out=pong.safetensors
        python -m dqn.convert source=dqn_atari.cleanrl_model game=Pong out=pong.safetensors
        python -m dqn.convert source=model.pt game=Pong preprocess=sb3 out=pong.safetensors
        python -m dqn.convert source=runs/pong-quick-seed0 out=pong.onnx

      Settings, each of which can be overridden as key=value:

      $CONFIG
