"""Logs, lines and live values."""

import json
import logging
import math
import types

import pytest

import brazier as bz
from brazier import train
from brazier.train import metrics
from brazier.train._tracker import Tracker
from tests.train.jobs import At, learner, loader

QUIET = {"renderer": train.Renderer()}


def test_live_values_cover_the_batches_since_the_last_ones(device):
    tracker, seen = Tracker([metrics.Loss()]), []
    for losses in ([1.0, 3.0], [10.0]):
        for loss in losses:
            tracker.observe(train.Step(train.Output(bz.tensor(loss, device=device)), 4))
        tracker.ask()
        while not tracker.has_arrived:
            pass
        seen.append(tracker.recent()["Loss"])
    assert (seen, tracker.values()) == ([2, 10], pytest.approx({"Loss": 14 / 3}))


def test_without_a_terminal_it_prints_lines(capsys):
    learner().fit(loader(), loader(12), epochs=2)
    lines = capsys.readouterr().out.splitlines()
    assert lines[-2].startswith("epoch 2/2  train 6/6  Loss ")
    assert lines[-1].startswith("epoch 2/2  valid 2/2  Loss ")


def test_a_notebook_gets_a_bar_in_which_names_stay_text(monkeypatch):
    display, shown = pytest.importorskip("IPython.display", reason="IPython is not installed"), []
    monkeypatch.setattr(display.DisplayHandle, "update", lambda _, data, raw: shown.append(data["text/html"]))
    learner(metrics=[metrics.Loss(name="<b>")]).fit(loader(), renderer=train.NotebookRenderer())
    assert 'value="1.0000"' in shown[-1]
    assert "&lt;b&gt;" in shown[-1]


def test_the_log_is_json_even_with_nan_and_a_torn_line_is_left_out(tmp_path):
    logger = train.FileMetricLogger(tmp_path)
    logger.start({"Loss": train.MetricInfo("", False)}, [], 0)
    logger.log(train.Record("train", 1, 5, {"Loss": math.nan}, True))
    logger.close()
    path = tmp_path / "metrics.jsonl"
    assert json.loads(path.read_text().splitlines()[1])["values"] == {"Loss": "nan"}
    path.write_text(path.read_text() + '{"split": "tr')
    assert math.isnan(train.LearnerSummary.from_folder(tmp_path).values()[1])
    path.write_text('{"version": 2}\n')
    with pytest.raises(ValueError, match="version 2"):
        train.LearnerSummary.from_folder(tmp_path)


def test_tensorboard_reads_what_is_logged(tmp_path):
    pytest.importorskip("tensorboardX", reason="the `train` extra is not installed")
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator", reason="no TensorBoard")
    memory = train.InMemoryMetricLogger()
    summary = learner().fit(
        loader(), loader(12), epochs=2, loggers=[train.TensorBoardLogger(tmp_path), memory], **QUIET
    )
    read = events.EventAccumulator(str(tmp_path)).Reload().Scalars("Loss/valid")
    assert {each.step // 6: each.value for each in read} == pytest.approx(summary.values())
    assert [record for record in memory.records if record.is_final] == summary.records


def test_messages_and_a_crash_reach_the_runs_log(tmp_path):
    def fail():
        logging.getLogger("user").warning("about to fail")
        raise ZeroDivisionError("on purpose")

    handlers = list(logging.getLogger().handlers)
    with pytest.raises(ZeroDivisionError):
        learner(folder=tmp_path).fit(loader(), epochs=2, loggers=[At(8, fail)], **QUIET)
    text = (tmp_path / "train.log").read_text()
    assert all(part in text for part in ("epoch 1, train: Loss", "about to fail", "ZeroDivisionError: on purpose"))
    assert logging.getLogger().handlers == handlers


def test_hooks_come_in_order():
    events = []

    class Hooks(train.ProgressLogger):
        def __getattribute__(self, name):
            return (lambda *_: events.append(name[3:])) if name.startswith("on_") else super().__getattribute__(name)

    learner().fit(loader(16), loader(8), loggers=[Hooks()], **QUIET)
    assert events == ["run_start", "epoch_start", "batch", "batch", "batch", "epoch_end", "run_end"]


def test_sensors_and_speed(monkeypatch):
    psutil = pytest.importorskip("psutil", reason="the `train` extra is not installed")
    chips = {"nvme": [type("Sensor", (), {"current": 90})], "coretemp": [type("Sensor", (), {"current": 61})]}
    monkeypatch.setattr(psutil, "sensors_temperatures", lambda: chips, raising=False)
    sensors = [metrics.CpuUsage(), metrics.CpuMemory(), metrics.CpuTemperature(), metrics.IterationSpeed()]
    during, after = learner(metrics=sensors).fit(loader(), loader(20), **QUIET).records
    assert 0 <= during.values["CpuUsage"] <= 1
    assert 0 < during.values["CpuMemory"] < psutil.virtual_memory().total / 2**30
    assert (during.values["CpuTemperature"], list(after.values)) == (61, ["Loss", "IterationSpeed"])
    assert during.values["IterationSpeed"] > 0


@pytest.mark.parametrize(("batches", "speed"), [(0, math.nan), (1, 1 / 4), (3, 2)])
def test_speed_counts_the_first_batch_only_if_there_is_no_other(monkeypatch, batches, speed):
    clock = types.SimpleNamespace(perf_counter=lambda: now)
    monkeypatch.setattr("brazier.train.metrics._progress.time", clock)
    now = 100.0
    metric = metrics.IterationSpeed()
    for seconds in [4, 0.5, 0.5][:batches]:
        now += seconds
        metric.update()
    assert metric.compute() == pytest.approx(speed, nan_ok=True)


def test_an_epoch_of_one_batch_has_a_speed():
    batch = [next(iter(loader()))]
    summary = learner(metrics=[metrics.IterationSpeed()]).fit(batch, batch, epochs=2, **QUIET)
    assert [0 < record.values["IterationSpeed"] < math.inf for record in summary.records] == [True] * 4


def test_the_gpu_sensor():
    pytest.importorskip("pynvml", reason="the `train` extra is not installed")
    with pytest.raises(bz.DeviceError, match="no GPU 99"):
        metrics.GpuUsage(99)
    if bz.cuda.is_available():
        used, total = (gpu := metrics.GpuUsage()).memory()
        assert (0 <= gpu.compute() <= 1, 0 < used < total, gpu.watts() > 0) == (True, True, True)


def test_an_evaluation_adds_to_a_log_and_a_lost_log_is_rebuilt(tmp_path):
    job, memory = learner(folder=tmp_path), train.InMemoryMetricLogger()
    job.fit(loader(), loggers=[memory], **QUIET)
    job.evaluate(loader(12), loggers=[memory, train.FileMetricLogger(tmp_path)])
    for records in (memory.records, train.LearnerSummary.from_folder(tmp_path).records):
        assert [record.split for record in records if record.is_final] == ["train", "test"]
    (tmp_path / "metrics.jsonl").write_text("")
    assert (
        job.fit(loader(), epochs=2, resume=True, **QUIET).records == train.LearnerSummary.from_folder(tmp_path).records
    )
