# What has changed since the episode's first screen, subsampled. Comments mark what differs from
# standard.
name: background
source: screen
noop_min: 0
fire: none
lost_life: continue
frame_skip: 4
skip_action: repeat
pool: last                  # no pooling
subtract_background: true   # the absolute difference
color: mean                 # of the three channels
resize: stride              # no averaging
resize_first: false
size: [84, 84]
stride: [3, 2]              # every third row and second column: 70 by 80 on most games
dtype: uint8
stack: 4
padding: zero
flatten: false
clip_reward: none
info_frames: none
