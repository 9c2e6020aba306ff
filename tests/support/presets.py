"""Each preset's frames, worked out by hand."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from dqn.preprocessing import frames as frames

PRESETS = ["standard", "background", "opencv", "pillow", "stochastic_skip", "torch"]


def by_hand(preset, frames, first):
    """From a step's frames, each a pair of RGB and the emulator's grey."""
    rgb, grey = (np.max(kind, axis=0) for kind in zip(*frames[-2:], strict=True))
    if preset == "opencv":
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    elif preset == "pillow":
        band = Image.fromarray(rgb).convert("YCbCr").split()[0]
        return np.array(band.resize((84, 84), Image.BILINEAR))
    elif preset == "torch":
        red, green, blue = torch.tensor(rgb).float().permute(2, 0, 1)
        luma = (0.299 * red + 0.587 * green + 0.114 * blue)[None, None]
        return F.interpolate(luma, (84, 84), mode="bilinear")[0, 0].round().byte().numpy()
    elif preset == "background":
        change = np.abs(frames[-1][0].astype(int) - first)
        return change[::3, ::2].mean(axis=2).round().astype(np.uint8)
    return cv2.resize(grey, (84, 84), interpolation=cv2.INTER_AREA)
