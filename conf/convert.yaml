defaults:
  - _self_
  - command

source: ???         # Stable-Baselines3's .zip, CleanRL's .cleanrl_model, a policy file or a run
game: null          # what it was trained on; the other libraries' files do not say
network: null       # needed only to allow the import of a module.Name network
out: ???            # a .safetensors policy file, or an .onnx network

hydra:
  help:
    template: |
      Import a DQN from Stable-Baselines3 or CleanRL, or export a policy to ONNX.

      Examples:
        python -m dqn.convert source=model.zip game=Pong out=pong.safetensors
        python -m dqn.convert source=dqn_atari.cleanrl_model game=Pong out=pong.safetensors
        python -m dqn.convert source=runs/pong-quick-seed0 out=pong.onnx

      Settings, each of which can be overridden as key=value:

      $CONFIG
