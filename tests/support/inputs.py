"""Settings for a short run on any kind of observation."""

from tests.helpers import TINY

SMALL = [each for each in TINY if not each.startswith("preprocess")]
