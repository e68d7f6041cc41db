"""What a run computes with, and where its pods go. None of it is part of a step's key."""

from typing import Literal

from pydantic import Field

from hilum.spec.base import Block


class Requests(Block):
    cpus: float | None = Field(default=None, ge=0.01)
    """Limit on cores, which also sets the number of threads."""
    reserved_cpus: float | None = Field(default=None, ge=0.001)
    """Cores that the scheduler sets aside, if fewer than `cpus`."""
    memory_gib: float | None = Field(default=None, ge=0.01)
    """Memory, requested and limited."""
    scratch_gib: float | None = Field(default=None, ge=0.001)
    """Local disk, requested and limited. From a bucket, detection training streams the scans that do not fit, and keeps to this in `hilum run` too; other trainings need room for their whole fold."""


class StepRequests(Block):
    index: Requests = Requests()
    preprocess: Requests = Requests()
    mask: Requests = Requests()
    train: Requests = Requests()
    detect: Requests = Requests()
    segment: Requests = Requests()
    explain: Requests = Requests()
    review: Requests = Requests()
    fuse: Requests = Requests()
    ensemble: Requests = Requests()
    predict: Requests = Requests()
    collect: Requests = Requests()
    evaluate: Requests = Requests()
    promote: Requests = Requests()


class Resources(Block):
    """Changing these repeats no finished work."""

    device: Literal["gpu", "cpu"] = "gpu"
    """`gpu` gives each training process a card, and fails where there are too few."""
    processes: int = Field(default=2, ge=1, le=64)
    """Training processes under torchrun, on each node."""
    nodes: int = Field(default=1, ge=1, le=64)
    """Pods that each training spans. `hilum run` always uses one machine."""
    gradient_accumulation: int = Field(default=1, ge=1)
    """Passes that a process splits its share of a batch into, to need less memory."""
    loader_workers: int = Field(default=4, ge=0)
    """Helper processes that cut patches for each training process."""
    preprocess_shards: int = Field(default=8, ge=1, le=1000)
    """Parts that preprocessing is split into. `hilum run` works on one part per core."""
    predict_shards: int = Field(default=2, ge=1, le=1000)
    """Parts that applying an existing model is split into, each with a GPU if `device` is `gpu`. `hilum run` then works on one at a time."""
    checkpoint_interval_s: float = Field(default=300, gt=0)
    """Time between checkpoints. One is also written on SIGTERM and after each epoch."""
    tile_megavoxels: float = Field(default=64, gt=0)
    """Size of the pieces that a whole scan is searched in. It sets memory, not results."""
    stall_timeout_s: float = Field(default=1800, gt=0)
    """A step that logs nothing for this long is ended as Stalled."""
    max_parallel_steps: int = Field(default=10, ge=1, le=100)
    """Most Jobs that a run has at once. `hilum run` takes one step at a time."""
    retries: int = Field(default=2, ge=0, le=20)
    """Times that the controller tries a step again after an error with no named cause."""
    steps: StepRequests = StepRequests()
    """What each kind of step's pods ask for. Unset values come from the chart."""


class Toleration(Block):
    key: str | None = None
    """The taint's key."""
    operator: Literal["Equal", "Exists"] = "Equal"
    """Whether the taint must have `value`."""
    value: str | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The effect to tolerate. Unset means all."""
    toleration_seconds: int | None = None
    """How long to stay on a node with a NoExecute taint."""


class Placement(Block):
    node_selector: dict[str, str] = {}
    """Labels that a node must have."""
    tolerations: list[Toleration] = []
    runtime_class_name: str | None = None
    """The pods' RuntimeClass, such as `nvidia`."""
    priority_class_name: str | None = Field(default=None, min_length=1)
    """The pods' PriorityClass."""
    queue: str | None = Field(default=None, min_length=1)
    """A Kueue LocalQueue. Jobs then wait, suspended, until Kueue admits them."""
