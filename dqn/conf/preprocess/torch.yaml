# Pooled in colour, then processed in one batch on the training device.
# Comments mark what differs from standard.
name: torch
source: screen
noop_min: 0
fire: none
lost_life: continue
frame_skip: 4
skip_action: repeat
pool: max
subtract_background: false
color: luma                 # 0.299 R + 0.587 G + 0.114 B, in float32
resize: torch               # bilinear, with no antialiasing
resize_first: false
size: [84, 84]
stride: [1, 1]
dtype: uint8
stack: 4
padding: zero
flatten: false
clip_reward: none
info_frames: none
