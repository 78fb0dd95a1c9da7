"""A device that computes on the CPU, but is as strict as a GPU and counts the waits for it.

Registering it cannot be undone, so `test_devices.py` runs it in a process of its own.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from pgmzoo.core import randomness

_setup_privateuseone_for_python_backend("mock")
DEVICE = torch.device("mock", 0)
aten = torch.ops.aten
_GENERATORS = {}  # An operator sees a new wrapper, so they are known by their addresses.
_COPIES = {aten._to_copy, aten.copy_}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_WAITING = {
    *(aten._local_scalar_dense, aten.nonzero, aten.equal, aten.bincount, aten.masked_select),
    *(aten._unique2, aten._linalg_svd),
}


class Remote(torch.Tensor):
    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        made = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, dtype=held.dtype, device=DEVICE, **layout
        )
        made.held = held
        return made

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"Remote({self.held})"


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls) if _is_remote(device) else torch.Generator()

    def __init__(self, device="cpu"):
        _GENERATORS[self._cdata] = self

    device = DEVICE


class Device(TorchDispatchMode):
    waits = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


def _refuse(reason):
    raise RuntimeError(reason)


def _wait(count):
    Device.waits += count


def _is_remote(device):
    return device is not None and torch.device(device).type == DEVICE.type


def _run(function, args, kwargs):
    kind, leaves = function.overloadpacket, tree_leaves((args, kwargs))
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    remote = any(isinstance(tensor, Remote) for tensor in tensors)
    asked = kwargs.get("device")
    there = _is_remote(asked) if asked is not None else remote
    if (generator := kwargs.get("generator")) and (generator._cdata in _GENERATORS) != there:
        _refuse(f"{function} has a generator of another device")
    if not (remote or there):
        return function(*args, **kwargs)
    if kind in _INDEXING:
        if not isinstance(args[0], Remote):
            _refuse(f"{function} indexes a CPU tensor by one on the device")
        _wait(any(i is not None and i.dtype == torch.bool for i in args[1]))
        tensors = list(args[2:3])
    written = kind.__name__.endswith("_") and not isinstance(tree_leaves(args)[0], Remote)
    mixed = written or any(not isinstance(t, Remote) and t.ndim for t in tensors)
    if kind not in _COPIES and remote and mixed:
        _refuse(f"{function} has tensors on two devices")
    # A plain copy from the host also waits for all queued work.
    local = [tensor for tensor in tensors if not isinstance(tensor, Remote)]
    _wait(kind in _WAITING or (kind in _COPIES and (bool(local) or not there)))
    plain = tree_map(lambda leaf: leaf.held if isinstance(leaf, Remote) else leaf, (args, kwargs))
    result = function(*plain[0], **plain[1] | ({"device": "cpu"} if asked is not None else {}))
    if not there or written:
        return result
    result = tree_map(lambda leaf: Remote(leaf) if isinstance(leaf, torch.Tensor) else leaf, result)
    return return_and_correct_aliasing(function, args, kwargs, result)


# Tensors made from Python lists are filled where no dispatch mode can see it.
@torch.library.impl("aten::empty_strided", "PrivateUse1")
def _empty(size, stride, dtype=None, **_):
    return Remote(torch.empty_strided(size, stride, dtype=dtype))


@torch.library.impl("aten::_copy_from", "PrivateUse1")
def _fill(source, target, non_blocking=False):
    _wait(1)
    target.held.copy_(source)
    return target


randomness.Generator = Generator
