"""What a run computes with, and where its pods go. None of it is part of a step's key."""

from typing import Literal

from pydantic import Field

from hilum.spec.base import Block


class Requests(Block):
    cpus: float | None = Field(default=None, ge=0.01)
    """CPU limit in cores, which also sets the number of threads."""
    reserved_cpus: float | None = Field(default=None, ge=0.001)
    """CPU request: the cores that the scheduler reserves, if fewer than `cpus`."""
    memory_gib: float | None = Field(default=None, ge=0.01)
    """Memory request and limit."""
    scratch_gib: float | None = Field(default=None, ge=0.001)
    """Scratch space (local disk) request and limit. With a bucket as the store, detection training streams the scans that do not fit, and keeps to this limit in `hilum run` too. Other trainings need room for their whole fold."""


class StepRequests(Block):
    index: Requests = Requests()
    check: Requests = Requests()
    preprocess: Requests = Requests()
    mask: Requests = Requests()
    train: Requests = Requests()
    detect: Requests = Requests()
    segment: Requests = Requests()
    features: Requests = Requests()
    explain: Requests = Requests()
    review: Requests = Requests()
    fuse: Requests = Requests()
    ensemble: Requests = Requests()
    predict: Requests = Requests()
    measure: Requests = Requests()
    collect: Requests = Requests()
    deliver: Requests = Requests()
    evaluate: Requests = Requests()
    promote: Requests = Requests()


class Resources(Block):
    """The hardware that a run uses. Changing these settings repeats no finished work."""

    device: Literal["gpu", "cpu"] = "gpu"
    """`gpu` gives each training process one GPU, and fails if there are too few."""
    processes: int = Field(default=2, ge=1, le=64)
    """Number of data-parallel training processes on each node, started by torchrun."""
    nodes: int = Field(default=1, ge=1, le=64)
    """Number of nodes (pods) that each training runs on. `hilum run` always uses one machine."""
    gradient_accumulation: int = Field(default=1, ge=1)
    """Number of forward and backward passes that each process splits its part of a batch into. Raise it to use less memory."""
    loader_workers: int = Field(default=4, ge=0)
    """Number of data loader worker processes for each training process."""
    preprocess_shards: int = Field(default=8, ge=1, le=1000)
    """Number of parallel shards for preprocessing. `hilum run` runs one shard per core at a time."""
    predict_shards: int = Field(default=2, ge=1, le=1000)
    """Number of parallel shards for applying an existing model. If `device` is `gpu`, each takes one GPU, and `hilum run` runs one at a time."""
    checkpoint_interval_s: float = Field(default=300, gt=0)
    """Time between checkpoints. One is also written on SIGTERM and after each epoch."""
    tile_megavoxels: float = Field(default=64, gt=0)
    """Size of the tiles in which a detector searches a whole scan, in millions of voxels. It affects memory use, not results."""
    stall_timeout_s: float = Field(default=1800, gt=0)
    """A step that logs nothing for this long is ended as Stalled."""
    max_parallel_steps: int = Field(default=10, ge=1, le=100)
    """Maximum number of Jobs that a run has at once. `hilum run` takes one step at a time."""
    retries: int = Field(default=2, ge=0, le=20)
    """How many times the controller retries a step after an error of unknown cause."""
    steps: StepRequests = StepRequests()
    """Resource requests of the pods of each kind of step. Unset values come from the Helm chart."""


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
