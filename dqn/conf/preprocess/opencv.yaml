# Pooled in colour, then OpenCV's grey and area averaging. Comments mark what differs from standard.
name: opencv
source: screen
noop_min: 1                 # 1 to noop_max no-op frames
fire: none
lost_life: continue
frame_skip: 4
skip_action: repeat
pool: max
subtract_background: false
color: opencv               # RGB2GRAY
resize: opencv
resize_first: false
size: [84, 84]
stride: [1, 1]
dtype: uint8
stack: 4
padding: repeat             # the first stack is four copies of the first frame
flatten: false
clip_reward: none
info_frames: none
