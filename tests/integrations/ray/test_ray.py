"""On a real local Ray with two workers, on loopback and with usage reporting off."""

import ipaddress
import json
import os
from contextlib import suppress

import psutil
import pytest

from helpers import clips
from smartsight import InputError, Library, LoadError, SmartSightError, run_batch
from smartsight.jobs.evaluation.records import read_records
from smartsight_integrations.cli import main
from smartsight_integrations.ray import RayRunner
from smartsight_integrations.ray.cluster import connected

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture(scope="module")
def cluster():
    with connected("local", workers=2):
        yield


def descendants():
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            yield process, " ".join(process.cmdline())


def rounded(value):
    """Another number of threads adds in another order."""
    return json.loads(
        json.dumps(value), parse_float=lambda text: pytest.approx(float(text), abs=1e-4)
    )


def test_a_local_ray_keeps_to_this_machine():
    ray_processes = [
        (p, line) for p, line in descendants() if "gcs_server" in line or "raylet" in line
    ]
    listening = [
        c.laddr.ip for p, _ in ray_processes for c in p.net_connections() if c.status == "LISTEN"
    ]
    assert listening
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)
    assert all(p.environ()["RAY_USAGE_STATS_ENABLED"] == "0" for p, _ in ray_processes)
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
    assert not any("dashboard.py" in line for _, line in descendants())


@pytest.mark.usefixtures("real_text_models")  # as the workers have
def test_with_a_worker_killed_the_output_equals_one_processs(engine, tmp_path):
    paths = [clips.write(tmp_path / f"{n}.avi", clips.scenes(seed=n)) for n in range(14)]
    rows = [{"id": n, "video": paths[n % 14], "question": f"Question {n}?"} for n in range(42)]
    rows.append({"id": "bad", "video": "missing.mp4", "question": "What?"})
    killed = []

    def kill_one(done, _):
        actors = [process for process, line in descendants() if line.startswith("ray::MapWorker")]
        if done >= 3 and len(actors) == 2 and not killed:
            os.kill(actors[0].pid, 9)
            killed.append(done)

    on_ray = run_batch(
        rows, tmp_path / "a", engine, runner=RayRunner(workers=2), on_progress=kill_one
    )
    assert killed[0] < 30
    assert on_ray == rounded(run_batch(rows, tmp_path / "b", engine))
    assert len((tmp_path / "a").read_bytes().splitlines()) == len(rows)


@pytest.mark.slow
def test_a_model_that_cannot_load_ends_the_run_with_its_own_error(clip, tmp_path):
    row = {"id": 1, "video": clip, "question": "What?"}
    with pytest.raises(LoadError, match=r"config\.json"):
        run_batch([row], tmp_path / "out", tmp_path, runner=RayRunner())


@pytest.mark.slow
def test_a_job_that_kills_its_worker_is_named_and_the_rest_are_done():
    class Worker:
        def __reduce__(self):  # a worker's process cannot import this file
            return eval, ("lambda jobs: (job or __import__('os')._exit(1) for job in jobs)",)

    done = []
    with pytest.raises(SmartSightError, match=r"died 3 times on \[0\]"):
        done.extend(RayRunner(workers=2)(Worker(), [1, 0, 2, 3]))
    assert sorted(done) == [1, 2, 3]


@pytest.mark.slow
def test_indexing(videos, encoder, tmp_path):
    flags = "--store", str(tmp_path / "a"), "--encoder", encoder, "--ray", "--workers", "2"
    assert main(["index", str(videos), *flags]) == 0
    Library(tmp_path / "b", encoder=encoder).add(videos)
    on_ray, here = (
        [(h.segment.label, h.relevance) for h in Library(tmp_path / name).search("red")]
        for name in "ab"
    )
    assert list(map(list, on_ray)) == rounded(here)


@pytest.mark.slow
def test_evaluation(checkpoints, clip, ball_clip, tmp_path):
    rows = [{"video": str(v), "claim": "It rolls.", "answer": v == clip} for v in (clip, ball_clip)]
    (tmp_path / "labels").write_text("\n".join(map(json.dumps, rows)))
    for name, flags in (("a", ["--ray", "--workers", "2"]), ("b", [])):
        model = "--model", str(checkpoints["qwen"]), "--out", str(tmp_path / name)
        assert main(["eval", str(tmp_path / "labels"), *model, *flags]) == 0
    on_ray, here = (
        {r.id: r.model_dump(mode="json") for r in read_records(tmp_path / n / "records.jsonl")[1]}
        for n in "ab"
    )
    assert on_ray == rounded(here)


@pytest.mark.parametrize(
    ("runner", "nodes", "wanted"),
    [
        (RayRunner(), [{"CPU": 2}], (1, 2, 0)),
        (RayRunner(workers=2), [{"CPU": 2}], (2, 1, 0)),
        (RayRunner(), [{"CPU": 0}, {"CPU": 32}, {"CPU": 16}], (6, 8, 0)),
        (RayRunner(), [{"CPU": 4}, {"CPU": 32, "GPU": 4}, {"CPU": 16, "GPU": 4}], (8, 4, 1)),
        (RayRunner(use_gpus=False), [{"CPU": 8, "GPU": 4}], (1, 8, 0)),
    ],
)
def test_a_pool_has_one_model_for_each_gpu_and_fits_its_nodes(runner, nodes, wanted):
    count, resources = runner.pool(nodes)
    assert (count, resources["num_cpus"], resources["num_gpus"]) == wanted


def test_more_workers_than_gpus_are_refused():
    with pytest.raises(InputError, match="1 GPUs for 2 workers"):
        RayRunner(workers=2).pool([{"CPU": 8, "GPU": 1}])


def test_a_client_address_gets_advice():
    with pytest.raises(InputError, match="ray job submit"):
        list(RayRunner("ray://127.0.0.1:1")(iter, [1]))
