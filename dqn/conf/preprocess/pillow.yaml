# Pooled in colour, then Pillow's grey and resize. Comments mark what differs from standard.
name: pillow
source: screen
noop_min: 0
fire: none
lost_life: continue
frame_skip: 4
skip_action: repeat
pool: max
subtract_background: false
color: pillow               # the Y band of YCbCr
resize: pillow              # BILINEAR, which antialiases
resize_first: false
size: [84, 84]
stride: [1, 1]
dtype: uint8
stack: 4
padding: zero
flatten: false
clip_reward: none
info_frames: none
