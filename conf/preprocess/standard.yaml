# The emulator's own grey, pooled, then resized by area averaging. This is Dopamine's order, and
# ale-py does it in C++. The keys are in the order of the stages (docs/preprocessing.md).
name: standard
source: screen              # or ram, grid
noop_min: 0                 # games open with 0 to noop_max - 1 idle frames; or 1: 1 to noop_max
fire: none                  # or once, each_life, if_present
lost_life: continue         # or restart: an idle step, then a new stack
frame_skip: 4               # frames in a step; or [low, high] to draw from
skip_action: repeat         # the action is held; or noop: it lasts one frame
pool: max                   # of the last two frames, against flicker; or last
subtract_background: false
color: ale                  # or opencv, pillow, luma, mean, rgb
resize: opencv              # or pillow, torch, stride, none
resize_first: false         # before turning grey
size: [84, 84]              # pixels: height, width
stride: [1, 1]              # rows, columns; for resize=stride
dtype: uint8                # or float32, in [0, 1]
stack: 4                    # pictures, oldest first
padding: zero               # before a game's first picture; or repeat
flatten: false
clip_reward: none           # or sum, as the Atari recipes do, or frame
info_frames: none           # or raw, all
