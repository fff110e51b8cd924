"""What the paths of one program show."""

from typing import Final

from bpfspill.core.verifier.paths.held import LOOSE, SURE, Held
from bpfspill.core.verifier.paths.path import Path
from bpfspill.core.verifier.trace import MISALIGNED, OVERRUNS, SIZE_UNBOUNDED, Suspect

_OF_ACCESSES: Final = (MISALIGNED, OVERRUNS, SIZE_UNBOUNDED)


class Findings:
    """Where paths are joined, a fault that all of them have counts wherever it lies.

    A fault of one path counts only if the verifier is sure to take that path.
    """

    def __init__(self, joins_paths: bool) -> None:
        self._joins_paths = joins_paths
        # By site and reason.
        self.refusals: dict[tuple[int, int], Suspect] = {}
        # By function, the depth that is sure to be charged, and one that single paths may show.
        self.depths: dict[int, int] = {}
        self.loose_depths: dict[int, int] = {}
        # Whether single paths may show a fault, or rule one out.
        self.is_in_doubt = False
        # By site, how far apart the bounds are of a helper's size or of an offset into any memory.
        self.spreads: dict[int, int] = {}
        self.reached: set[int] = set()
        # The sites that use a pointer which isn't followed, and so may be to the stack.
        self.unclear: set[int] = set()
        # Whether every path was followed to its end.
        self.complete = True
        self.ran_out = False

    @property
    def undecided(self) -> set[int]:
        """The sites of the accesses that the verifier may or may not refuse."""
        doubts = (key for key, each in self.refusals.items() if not each.certain)
        return {site for site, reason in doubts if reason in _OF_ACCESSES}

    def refuse(self, path: Path, reason: int, detail: int, doubt: int) -> None:
        """What is certain on one path stays so."""
        known, is_certain = self.refusals.get((path.site, reason)), self._is_sure(path, doubt)
        if known is None or (is_certain and not known.certain):
            self.refusals[path.site, reason] = Suspect(detail, is_certain)
        self.is_in_doubt = self.is_in_doubt or doubt <= LOOSE

    def charge(self, path: Path, level: int, depth: int, doubt: int) -> None:
        """For the frame that is so many calls above the entry point's."""
        owner = path.callers[level].body if level < len(path.callers) else path.body
        depths = self.depths if self._is_sure(path, doubt) else self.loose_depths
        if doubt <= LOOSE and depth > depths.get(owner.number, 0):
            depths[owner.number] = depth

    def note_spread(self, path: Path, number: Held) -> None:
        low, high = number.scalar.whole.signed
        self.spreads[path.site] = max(self.spreads.get(path.site, 0), high - low)

    def correct_by(self, paths: "Findings") -> None:
        """Takes what single paths add to this joined walk, and drops what they rule out."""
        self.refusals = {
            key: each for key, each in self.refusals.items() if not paths.rules_out(*key)
        }
        self.refusals |= {key: each for key, each in paths.refusals.items() if each.certain}
        if paths.complete:
            self.depths = {}
        for function, depth in paths.depths.items():
            self.depths[function] = max(self.depths.get(function, 0), depth)

    def rules_out(self, site: int, reason: int) -> bool:
        is_judged = reason in _OF_ACCESSES and site not in self.unclear
        is_clean = is_judged and (site, reason) not in self.refusals
        return self.complete and (is_clean or site not in self.reached)

    def _is_sure(self, path: Path, doubt: int) -> bool:
        return doubt == SURE and (self._joins_paths or not path.is_guessed)
