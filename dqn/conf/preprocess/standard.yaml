# The emulator's own grey, pooled, then resized by area averaging. This is Dopamine's order, and
# ale-py does it in C++. The keys are in the order of the stages (docs/preprocessing.md).
name: standard
source: screen
noop_min: 0
fire: none
lost_life: continue
frame_skip: 4
skip_action: repeat
pool: max
subtract_background: false
color: ale
resize: opencv
resize_first: false
size: [84, 84]
stride: [1, 1]
dtype: uint8
stack: 4
padding: zero
flatten: false
clip_reward: none
info_frames: none
