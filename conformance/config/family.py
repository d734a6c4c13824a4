"""Defines a row of the table in `families.py`: what can be said about a family of checks."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from packaging.version import Version

from conformance.model import Area

# A skip-list does not say which release it was written for, so it is taken to know this one's
# families. An entry without `check` may select a passing case of a later family without an error.
_BASELINE_RELEASE = "0.2.0"


@dataclass(frozen=True)
class CheckOptions:
    """Switches of a check. A family's row gives the defaults for its checks."""

    # Make cases only in the dtypes that torch's OpInfo database lists for the device.
    opinfo_dtypes: bool = False
    # Compile only a few dtypes, since compiling each kernel is slow.
    few_compiled_dtypes: bool = False
    # Require a compiled result to have the strides of the eager one.
    eager_strides: bool = False
    # Limit how often the dynamic mode may recompile. PyTorch itself picks the kernels of some
    # operators by their sizes, so this is only for operators that are known not to.
    graph_limit: bool = False
    # Compile the dynamic mode's graph at a round length first, to catch a compiler that assumes
    # that the later lengths are round too.
    round_first_length: bool = False
    # Add a slice along the batch axis to the layouts.
    batch_sliced_layout: bool = False


FOR_CHOSEN_OPERATORS = CheckOptions(graph_limit=True)
FOR_ANY_OPERATOR = CheckOptions(
    opinfo_dtypes=True,
    few_compiled_dtypes=True,
    eager_strides=True,
    round_first_length=True,
    batch_sliced_layout=True,
)


class Batching(Enum):
    """Says which of a family's cases go to one worker, and share a graph if they are compiled."""

    BY_PRECISION = auto()  # four batches: 16-bit floats, wider floats, bytes, and wider integers
    BY_DTYPE = auto()  # eager cases share no graph, so they go by operator, across families
    BY_OPERATOR = auto()
    BY_HASH = auto()  # `Family.batches` for each dtype, by a hash of the operator's name
    BY_NUMBER = auto()  # runs of a few cases, by the number that ends the operator's name
    BY_CASE = auto()
    ONE_BATCH = auto()


class Duration(Enum):
    """Says how long a family's eager cases take. With many workers, the usual ones start last."""

    FIRST = auto()  # short, but all else stands on them
    USUAL = auto()
    LONG = auto()


@dataclass(frozen=True)
class Family:
    """A group of checks that are defined in one module and scheduled alike."""

    name: str  # the first word of its cases' ids
    module: str  # under conformance.checks
    # If given, the row describes only these checks, and another row of its name describes the rest.
    checks: tuple[str, ...] = ()
    level: str = "full"
    area: Area = Area.OPERATORS  # of its eager cases
    options: CheckOptions = FOR_ANY_OPERATOR
    # Whether a call may take or return a dtype other than its case's, as a cast does. Such a call
    # is dropped if the profile disclaims that dtype.
    mixes_dtypes: bool = True
    # The release that added the family, or 0.2.0 if that release already had it.
    since: str = _BASELINE_RELEASE
    # Whether a failed case can be repeated on the CPU, to see if stock PyTorch has its defect.
    can_inherit_defects: bool = True
    # Whether PyTorch promises what its checks expect. If not, a difference is only recorded.
    is_binding: bool = True
    # Whether an undeclared fallback fails a case. A profile declares them by operator, so they are
    # not judged where a call runs other kernels than its operator's, or none.
    judges_fallbacks: bool = True
    can_shrink: bool = True  # whether a reproducer's inputs can be made smaller
    can_shrink_crashes: bool = False  # whether a crash can be, with a new worker after each try
    # Whether a case needs most of the device's memory. On a small device it is unsupported.
    fills_device: bool = False
    ranks: int = 0  # how many processes run each case together, and so how many devices it needs
    takes_all_devices: bool = False  # whether it has more ranks if there are more devices
    swept_inputs: int = 0  # how many inputs a case must have tried in order to pass
    batching: Batching = Batching.BY_DTYPE
    batches: int = 1  # for Batching.BY_HASH
    cost: int = 1  # of a case, relative to other families'
    duration: Duration = Duration.USUAL
    subject: str = ""  # if its cases' `op` is no operator, the one name that a certificate shows

    @property
    def may_postdate_skiplists(self) -> bool:
        """Whether a skip-list entry may have been written before the family existed."""
        return Version(self.since) > Version(_BASELINE_RELEASE)

    def world_size(self, devices: int) -> int:
        """Return how many ranks run a case on a host with that many devices."""
        return max(self.ranks, devices) if self.takes_all_devices else self.ranks
