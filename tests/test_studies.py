import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest

import psec_lib as pl
from psec_lib.studies import plans, records
from psec_lib.studies.command import main


def stored(name):
    return json.loads((records.RESULTS / f"{name}.json").read_text())


@pytest.mark.parametrize("name", plans.STUDIES)
def test_each_record_is_of_todays_plan_and_whole(name):
    plan, about = plans.settings(name, "full"), stored(name)
    assert about["settings"] == json.loads(json.dumps(plan))
    assert about["versions"]["numpy"] and about["hardware"]["processor"]
    rows = sum(
        task.get("states")
        or len(task.get("methods", ()))
        or (1 if task.get("tuning", True) else task["updates"])
        for task in plans.tasks(plan)
    )
    assert len(pl.recorded(name)) == rows


@pytest.mark.parametrize("name", ["cartpole", "pendulum"])
def test_a_recorded_trial_is_recomputed(name):
    task = plans.tasks(stored(name)["settings"])[0]
    again = pd.DataFrame(plans.STUDIES[name].trial(task))
    recorded = pl.recorded(name).iloc[: len(again)]
    assert again["steps"].tolist() == recorded["steps"].tolist()
    # Other processors round float32 differently, and training amplifies that.
    np.testing.assert_allclose(again["msve"], recorded["msve"], rtol=0.1)


def test_a_recorded_training_run_is_recomputed():
    task = plans.tasks(stored("actor-critic")["settings"])[-1]
    again = [row["score"] for row in plans.STUDIES["actor-critic"].trial(task)]
    np.testing.assert_allclose(again, pl.recorded("actor-critic")["score"][-len(again) :], 1e-6)


ARGUMENTS = ["cartpole-confirmation", "--trials", "10"]
OUTPUT = "cartpole-confirmation-quick-10.csv"


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serial")
    main([*ARGUMENTS, "--out", str(folder)])
    return (folder / OUTPUT).read_text()


def under_way(folder, *options):
    """The command, its checkpoint, and a process that has finished its first trial."""
    command = [sys.executable, "-m", "psec_lib.studies.command", *ARGUMENTS, "--out", folder]
    checkpoint = (folder / OUTPUT).with_suffix(".partial")
    process = subprocess.Popen(
        [*command, *options], start_new_session=True, stderr=subprocess.PIPE, text=True
    )
    while not (checkpoint.exists() and checkpoint.read_text().count("\n")):
        assert process.poll() is None
        time.sleep(0.02)
    return command, checkpoint, process


@pytest.mark.slow
def test_a_killed_run_resumes_with_other_workers_to_the_same_table(tmp_path, expected):
    command, checkpoint, process = under_way(tmp_path)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    with checkpoint.open("a") as file:
        file.write('["half a li')
    subprocess.run([*command, "--workers", "2"], check=True)
    assert (tmp_path / OUTPUT).read_text() == expected and not checkpoint.exists()


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_table(tmp_path, expected):
    with local_cluster(2) as cluster, cluster.get_client() as client:
        main([*ARGUMENTS, "--out", str(tmp_path), "--cluster", cluster.scheduler_address])
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 10
    assert (tmp_path / OUTPUT).read_text() == expected


def test_finished_trials_are_not_run_again(tmp_path):
    calls = []

    def trial(task):
        calls.append(task)
        return [{"square": task**2}]

    pl.run_trials(trial, [1, 2], checkpoint=tmp_path / "log")
    table = pl.run_trials(trial, [3, 2, 1], checkpoint=tmp_path / "log")
    assert calls == [1, 2, 3] and table["square"].tolist() == [9, 4, 1]


def test_a_version_1_checkpoint_resumes_past_damaged_lines(tmp_path):
    path = tmp_path / "run.partial"
    path.write_bytes(
        b'\xff not json\n[1, 2]\n["6b86b273ff34fce19d6b804e", [{"n": "stored"}]]\n["ha'
    )
    for _ in range(2):
        table = pl.run_trials(lambda n: [{"n": np.int64(n)}], [1, 2], checkpoint=str(path))
        assert table["n"].tolist() == ["stored", 2]


def test_another_file_is_not_taken_for_a_checkpoint(tmp_path):
    (path := tmp_path / "notes").write_text("my notes")
    with pytest.raises(ValueError, match="not a checkpoint"):
        pl.run_trials(lambda n: [], [1], checkpoint=path)
    assert path.read_text() == "my notes"


def test_a_result_is_replaced_only_on_request(tmp_path, capsys):
    arguments = ["actor-critic", "--trials", "1", "--out", str(tmp_path)]
    (result := tmp_path / "actor-critic-quick-1.csv").write_text("mine")
    with pytest.raises(SystemExit, match="1"):
        main(arguments)
    assert result.read_text() == "mine" and "--overwrite" in capsys.readouterr().err
    main([*arguments, "--overwrite"])
    assert {path.suffix for path in tmp_path.iterdir()} == {".csv", ".json"}
    assert len(pd.read_csv(result)) == 18


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_second_run_is_refused_and_a_stopped_one_leaves_no_workers(tmp_path, capsys, stop):
    _, _, process = under_way(tmp_path, "--workers", "2")
    workers = psutil.Process(process.pid).children(recursive=True)
    with pytest.raises(SystemExit, match="1"):
        main([*ARGUMENTS, "--out", str(tmp_path)])
    assert "Another run" in capsys.readouterr().err
    process.send_signal(stop)
    # The workers share the pipe, so it closes only when they have all gone.
    message = process.communicate(timeout=30)[1]
    assert len(workers) >= 2 and "Traceback" not in message
    assert ("resume" in message) == (stop == signal.SIGTERM)


def local_cluster(workers):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    return LocalCluster(n_workers=workers, **options)


@pytest.mark.slow
def test_a_cluster_with_one_thread_does_the_work():
    with local_cluster(1) as cluster:
        table = pl.run_trials(
            lambda _: [{"pid": os.getpid()}], [1, 2], 1, cluster.scheduler_address
        )
    assert os.getpid() not in set(table["pid"])


@pytest.mark.slow
def test_a_lost_scheduler_is_explained(tmp_path):
    with local_cluster(1) as cluster:
        _, checkpoint, process = under_way(tmp_path, "--cluster", cluster.scheduler_address)
    message = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and checkpoint.exists()
    assert "was lost" in message and "Traceback" not in message


def test_the_default_models_beat_the_best_constant():
    assert pl.recorded("defaults").groupby(["task", "method"])["error"].mean().max() < 1


@pytest.mark.parametrize(("name", "column"), [("shrinkage", "msve"), ("intervals", "high")])
def test_a_recorded_tabular_trial_is_recomputed(name, column):
    task = plans.tasks(stored(name)["settings"])[-1]
    again = [row[column] for row in plans.STUDIES[name].trial(task)]
    np.testing.assert_allclose(again, pl.recorded(name)[column][-len(again) :], 1e-6)


@pytest.mark.slow
def test_a_recorded_evaluation_is_recomputed():
    tasks = plans.tasks(stored("evaluate")["settings"])
    row = next(i for i, task in enumerate(tasks) if task["episodes"] == 50)
    again, recorded = plans.STUDIES["evaluate"].trial(tasks[row])[0], pl.recorded("evaluate")
    assert again["steps"] == recorded["steps"][2 * row]
    # Other processors round differently, which sends the imagined episodes down other paths.
    assert 1 / 3 < again["msve"] / recorded["msve"][2 * row] < 3


def test_studies_that_share_batches_do():
    keys = ["domain", "policy", "episodes", "trial"]
    older = [pl.recorded(domain).assign(domain=domain) for domain in ("cartpole", "pendulum")]
    paper = pd.concat([*older, pl.recorded("rivals"), pl.recorded("evaluate")])
    tasks = pd.concat([pl.recorded("tasks-rivals"), pl.recorded("tasks-evaluate")])
    assert (paper.groupby(keys)["steps"].nunique() == 1).all()
    assert (tasks.groupby(["task", "trial"])["steps"].nunique() == 1).all()


def test_the_recorded_intervals_are_finite_and_cover():
    found = pl.recorded("intervals")
    covered = found["truth"].between(found["low"], found["high"])
    settings = [found[name] for name in ("problem", "episodes", "policy", "asked")]
    assert np.isfinite(found["high"] - found["low"]).all()
    assert covered.groupby(settings).mean().min() >= 0.9
