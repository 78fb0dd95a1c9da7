"""GNU OpenMP's threads do not survive a fork: in the child, torch would hang and Numba abort."""

import os
import sys

import torch

in_child = False


def _go_serial() -> None:
    global in_child
    in_child = True
    torch.set_num_threads(1)


if sys.platform == "linux":
    os.register_at_fork(after_in_child=_go_serial)
