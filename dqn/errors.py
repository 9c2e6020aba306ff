"""The failures that are shown without a traceback."""

import errno

# A disk that is full or failing is no bug, wherever in the code it is met.
DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO, errno.ESTALE)


class UserError(ValueError):
    """Something the user can put right. The message names the cause and the fix."""
