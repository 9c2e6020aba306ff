# As standard, but a step lasts a random number of frames. Comments mark what differs.
name: stochastic_skip
source: screen
noop_min: 0
fire: none
lost_life: continue
frame_skip: [2, 4]          # 2, 3 or 4 frames, drawn uniformly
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
