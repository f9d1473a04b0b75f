"""A saved state's large arrays: a run of parts, in which each checkpoint adds what changed."""

from msgspec.structs import replace

from everlearn.learning.batch import Array
from everlearn.service import limits
from everlearn.service.errors import Damaged
from everlearn.service.model.packing import decoder_for, pack, unpack
from everlearn.service.model.patches import PATCH_BYTES, Patch, Patcher, patched
from everlearn.service.model.state import Stored, read_stored
from everlearn.store.records import Saved

LARGE_BYTES = 16 * limits.KIB
_DECODER = decoder_for(list[Patch])


class Run:
    """What has been written so far."""

    def __init__(self, saved: Saved, stored: Stored | None = None) -> None:
        """`stored` is what `joined` made of `saved`."""
        self._first, self._last = saved.first_part, saved.last_part
        self._bytes = sum(map(len, saved.parts))
        self._patcher = Patcher(_large(stored) if stored and saved.parts else None)

    def extend(self, stored: Stored, slack: float) -> Saved:
        """A new run begins if this one would outgrow the arrays by more than the share `slack`."""
        arrays = _large(stored)
        patches = self._patcher.patches(arrays)
        size = self._bytes + sum(patch.values.nbytes for patch in patches)
        if not slack or size > (1 + slack) * sum(array.nbytes for array in arrays.values()):
            self._first, self._bytes, patches = self._last + 1, 0, Patcher().patches(arrays)
        parts = list(map(pack, _grouped(patches)))
        self._last += len(parts)
        self._bytes += sum(map(len, parts))
        return Saved(remainder(stored), self._first, self._last, parts)


def remainder(stored: Stored) -> bytes:
    """All that is not in parts."""
    large = _large(stored)
    small = {key: array for key, array in stored.learner.items() if key not in large}
    return pack(replace(stored, learner=small, in_parts=list(large)))


def joined(saved: Saved) -> Stored:
    stored = read_stored(saved.state)
    arrays = patched({}, (patch for part in saved.parts for patch in unpack(part, _DECODER)))
    if len(saved.parts) <= saved.last_part - saved.first_part or stored.in_parts - arrays.keys():
        raise Damaged("a part of its weights is missing")
    large = {key: arrays[key] for key in stored.in_parts}
    return replace(stored, learner=stored.learner | large, in_parts=[])


def _large(stored: Stored) -> dict[str, Array]:
    """Snapshots share parts, so the newest rows' activations stay out; see `State.stored`."""
    return {
        key: array
        for key, array in stored.learner.items()
        if array.nbytes >= LARGE_BYTES and not key.startswith(("recent.", "recurring."))
    }


def _grouped(patches: list[Patch]) -> list[list[Patch]]:
    groups: list[list[Patch]] = []
    room = 0
    for patch in patches:
        if not groups or room < patch.values.nbytes:
            groups.append([])
            room = PATCH_BYTES
        groups[-1].append(patch)
        room -= patch.values.nbytes
    return groups
