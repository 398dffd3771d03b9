"""A worker as a pool of Ray Data actors. Ray schedules them, and replaces one that dies."""

import os
import pickle
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray
import ray.data
from ray.exceptions import RayError

from smartsight import InputError, SmartSightError
from smartsight.base.runner import Worker
from smartsight_integrations.ray.cluster import connected

_JOBS_PER_TASK = 4  # for a worker that reads ahead; a task's results come back together
_TRIES = 3  # Ray would repeat a task that kills its worker for ever
_CORES_PER_MODEL = 8
_CORES_PER_GPU = 4


@dataclass(frozen=True)
class RayRunner:
    """Runs a batch, an evaluation or a library's indexing on a pool of Ray actors.

    Args:
        address: A cluster's address. The default is `RAY_ADDRESS`, or else a local Ray.
        workers: The default is one per GPU, or without GPUs one per node or per eight cores.
        use_gpus: False keeps the workers on the CPU.

    Example:
        >>> run_batch("questions.csv", "answers.jsonl", runner=RayRunner(workers=2))
    """

    address: str | None = None
    workers: int | None = None
    use_gpus: bool = True

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers must be 1 or more, not {self.workers}.")

    def __call__[Job, Result](
        self, worker: Worker[Job, Result], jobs: Sequence[Job]
    ) -> Iterator[Result]:
        with connected(self.address, self.workers):
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            count, resources = self.pool(nodes)
            most = _JOBS_PER_TASK if getattr(worker, "reads_ahead", False) else 1
            size = min(max(len(jobs) // (4 * count), 1), most)
            # Tasks travel as bytes, because Arrow would turn the rows' values into its own types.
            tasks = [pickle.dumps((at, jobs[at : at + size])) for at in range(0, len(jobs), size)]
            dataset = ray.data.from_items(tasks, override_num_blocks=len(tasks))
            dataset.context.enable_progress_bars = False
            dataset.context.execution_no_progress_timeout_s = -1  # one video can take hours
            tries = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(_Tries).remote()
            results = dataset.map_batches(
                _Actor,
                fn_constructor_args=[pickle.dumps(worker), self.use_gpus, tries],
                batch_size=1,
                compute=ray.data.ActorPoolStrategy(size=min(count, len(tasks))),
                **resources,
            )
            deadly = None
            try:
                for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
                    for done, error in map(pickle.loads, batch["item"]):
                        yield from done
                        if isinstance(error, _Deadly):  # the other tasks go on
                            deadly = error
                        elif error:
                            raise error
            except RayError as error:
                last_line = str(error).strip().splitlines()[-1]
                raise SmartSightError(f"A Ray worker failed: {last_line}") from error
            if deadly:
                raise deadly

    def pool(self, nodes: Sequence[Mapping[str, float]]) -> tuple[int, dict[str, Any]]:
        """How many actors these nodes get, and the resources of each."""
        gpus = [int(node.get("GPU", 0)) for node in nodes]
        on_gpus = self.use_gpus and any(gpus)
        cores = [int(node.get("CPU", 0)) for node in nodes]
        slots = gpus if on_gpus else cores  # the most actors that each node can hold
        usual = gpus if on_gpus else [max(n // _CORES_PER_MODEL, 1) for n in cores if n]
        count = self.workers or sum(usual)
        if not 0 < count <= sum(slots):
            unit = "GPUs" if on_gpus else "cores"
            raise InputError(f"The cluster has {sum(slots)} {unit} for {count} workers.")
        # Each actor gets the most cores, and so threads, that still leave room for all.
        for each in range(_CORES_PER_GPU if on_gpus else max(cores), 0, -1):
            if sum(min(n // each, most) for n, most in zip(cores, slots, strict=True)) >= count:
                return count, {"num_cpus": each, "num_gpus": int(on_gpus)}
        return count, {"num_cpus": 0, "num_gpus": int(on_gpus)}


class _Deadly(SmartSightError):
    """A task killed its worker on every try."""


class _Tries:
    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()

    def count(self, task: int) -> int:
        self._counts[task] += 1
        return self._counts[task]


class _Actor:
    def __init__(self, pickled_worker: bytes, use_gpus: bool, tries: Any) -> None:
        if not use_gpus:  # Ray does not hide the GPUs from an actor that asks for none
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._pickled = pickled_worker
        self._worker: Any = None
        self._tries = tries

    def __call__(self, batch: Mapping[str, Sequence[bytes]]) -> dict[str, list[bytes]]:
        return {"item": [pickle.dumps(self._run(*pickle.loads(task))) for task in batch["item"]]}

    def _run(self, task: int, jobs: Sequence[Any]) -> tuple[list[Any], SmartSightError | None]:
        """Return a `SmartSightError` with the results, because Ray would wrap a raised one."""
        if ray.get(self._tries.count.remote(task)) > _TRIES:
            return [], _Deadly(f"A worker died {_TRIES} times on {str(jobs)[:300]}")
        done: list[Any] = []
        try:
            self._worker = self._worker or pickle.loads(self._pickled)
            done.extend(self._worker(jobs))
        except SmartSightError as error:
            return done, error
        return done, None
