"""Large arrays are saved as a run of parts, to which each checkpoint adds only what changed."""

from msgspec.structs import replace

from everlearn import limits
from everlearn.learning.batch import Array
from everlearn.service.errors import Damaged
from everlearn.service.model.packing import decoder_for, pack, unpack
from everlearn.service.model.patches import PATCH_BYTES, Patch, Patcher, patched
from everlearn.service.model.state import Stored, read_stored
from everlearn.store.types import Saved

LARGE_BYTES = 16 * limits.KIB
_DECODER = decoder_for(list[Patch])


class Run:
    """The parts that have been written for a model since its arrays were last written whole."""

    def __init__(self, saved: Saved, stored: Stored | None = None) -> None:
        """`stored` is what `joined` made of `saved`."""
        self._first, self._last = saved.first_part, saved.last_part
        self._bytes = sum(map(len, saved.parts))
        self._patcher = Patcher(_large(stored) if stored and saved.parts else None)

    def extend(self, stored: Stored, slack: float) -> Saved:
        """Add what changed, or start afresh once a run is 1 + `slack` times the arrays' size."""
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
    """The packed state, without its large arrays."""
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
    """Not the arrays about single rows: snapshots share parts, and must hold no erased row."""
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
