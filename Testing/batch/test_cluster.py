import socket
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from Testing.commands import contents, run, summary

import MultiModalRegLib as mmr
from MultiModalRegLib.batch import cluster as cluster_module
from MultiModalRegLib.batch.tasks import RowTask, perform


def die_while_writing_the_first_volume(marker):
    import os

    from MultiModalRegLib.jobs import pair

    write = pair.write_volume

    def half(volume, path):
        write(volume, path)
        try:
            Path(marker).touch(exist_ok=False)
        except FileExistsError:
            return
        os.truncate(path, 1000)
        os._exit(1)

    pair.write_volume = half


def test_a_cluster_that_loses_a_worker_matches_a_serial_run(cohort, capsys):
    with Path("m.csv").open("a") as manifest:
        manifest.write("gone,a/ct.nrrd,gone.nrrd\n")
    assert run("batch m.csv --output serial --resample nrrd") == 1
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings, silence_logs=50) as cluster, Client(cluster) as client:
        client.run(die_while_writing_the_first_volume, str(Path("died").absolute()))
        assert run(f"batch m.csv --output out --resample nrrd --scheduler {cluster.scheduler_address}") == 1
    assert Path("died").exists()
    assert contents(Path("out")).keys() == contents(Path("serial")).keys()
    for id in cohort:
        ours, serial = (mmr.read_transform(f"{folder}/{id}/transform.h5").matrix for folder in ("out", "serial"))
        assert (ours == serial).all()
        assert Path("out", id, "resampled.nrrd").read_bytes() == Path("serial", id, "resampled.nrrd").read_bytes()
    ours, serial = ([row | {"seconds": ""} for row in summary(folder).values()] for folder in ("out", "serial"))
    assert ours == serial
    capsys.readouterr()
    run("batch m.csv --output out --resample nrrd")
    assert "3 done earlier" in capsys.readouterr().out


def test_a_scheduler_that_does_not_answer(cohort, monkeypatch, capsys):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert run(f"batch m.csv --output out --scheduler tcp://127.0.0.1:{deaf.getsockname()[1]}") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "cannot be reached" in line


@pytest.mark.parametrize(("version", "cause"), [("0.0.1", "Install 0.0.1"), (mmr.__version__, "same paths")])
def test_a_worker_that_is_set_up_wrongly_says_so(tmp_path, version, cause):
    assert cause in perform(RowTask(None, tmp_path / "elsewhere", version)).full_reasons[0]
