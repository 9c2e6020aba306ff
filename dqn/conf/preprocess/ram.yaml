# The console's 128 bytes of memory, in place of its screen.
name: ram
source: ram
noop_min: 0
fire: none
lost_life: continue
frame_skip: 4
skip_action: repeat
pool: last
subtract_background: false
color: ale
resize: none
resize_first: false
size: [84, 84]
stride: [1, 1]
dtype: uint8
stack: 4
padding: zero
flatten: true
clip_reward: none
info_frames: none
