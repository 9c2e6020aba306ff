# The emulator's own grey, pooled, then resized by area averaging; a game's first stack is padded
# with black. This is Dopamine's order, and ale-py does it in C++.
name: standard
frame_skip: 4       # frames for which an action is held; their rewards are summed
pool: max           # of the last two frames, against flicker; or last
size: [84, 84]      # pixels: height, width
stack: 4            # pictures, oldest first
clip_reward: none   # or sum: clip a step's reward to [-1, 1] for learning, as the recipes do
