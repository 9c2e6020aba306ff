# Small [H, W, C] grids, as MinAtar's and MiniGrid's are: unscaled, under one small convolution.
name: grid
source: grid
noop_min: 0
fire: none
lost_life: continue
frame_skip: 4
skip_action: repeat
pool: last
subtract_background: false
color: rgb
resize: none
resize_first: false
size: [84, 84]
stride: [1, 1]
dtype: uint8
stack: 1
padding: zero
flatten: false
clip_reward: none
info_frames: none
