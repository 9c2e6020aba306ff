# Stable-Baselines3's AtariWrapper and VecFrameStack. Comments mark what differs from standard.
name: sb3
source: screen
noop_min: 1                 # 1 to noop_max no-op frames
fire: if_present            # as each_life, in games that have FIRE
lost_life: restart          # a no-op step, then a new stack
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
padding: zero
flatten: false
clip_reward: none
info_frames: none
