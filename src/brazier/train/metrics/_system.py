"""Metrics of the machine. They read a sensor in `compute`, so they cost a step nothing."""

from __future__ import annotations

import contextlib
import math
from typing import Any

from brazier._core.errors import DeviceError
from brazier._core.extras import from_extra
from brazier.train._outputs import Step
from brazier.train.metrics._metric import Metric

_GIB = 2**30


class _Sensor(Metric):
    in_validation = False

    def update(self) -> None: ...

    def observe(self, step: Step) -> None: ...


class _HostSensor(_Sensor):
    def __init__(self, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self._psutil = from_extra("train", "psutil")


class CpuUsage(_HostSensor):
    """The share of all cores' time that was in use since the last reading."""

    unit = "%"

    def __init__(self, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self._psutil.cpu_percent()

    def compute(self) -> float:
        return self._psutil.cpu_percent() / 100


class CpuMemory(_HostSensor):
    """The machine's memory that is in use."""

    unit = "GiB"

    def compute(self) -> float:
        return self.total() - self._psutil.virtual_memory().available / _GIB

    def total(self) -> float:
        return self._psutil.virtual_memory().total / _GIB


class CpuTemperature(_HostSensor):
    """The hottest of the processor's sensors, or NaN where the system shows none."""

    unit = "°C"

    def compute(self) -> float:
        chips: Any = getattr(self._psutil, "sensors_temperatures", dict)()
        ours = [chips.get(name, ()) for name in ("coretemp", "k10temp", "zenpower", "cpu_thermal")]
        return max((sensor.current for sensors in ours for sensor in sensors), default=math.nan)


def gpu_count() -> int:
    nvml = from_extra("train", "pynvml")
    with contextlib.suppress(nvml.NVMLError):
        nvml.nvmlInit()
        return nvml.nvmlDeviceGetCount()
    return 0


class GpuUsage(_Sensor):
    """The share of time in which an NVIDIA GPU ran kernels. `index` is as in `nvidia-smi`. An unknown is NaN."""

    unit = "%"

    def __init__(self, index: int = 0, *, name: str | None = None) -> None:
        super().__init__(name=name)
        if not 0 <= index < gpu_count():
            raise DeviceError(f"GpuUsage: there is no GPU {index}. NVIDIA's driver shows {gpu_count()}.")
        self._nvml = from_extra("train", "pynvml")
        self._handle = self._nvml.nvmlDeviceGetHandleByIndex(index)

    def _read(self, what: str, field: str = "real") -> Any:
        with contextlib.suppress(self._nvml.NVMLError):
            return getattr(getattr(self._nvml, f"nvmlDeviceGet{what}")(self._handle), field)
        return math.nan

    def compute(self) -> float:
        return self._read("UtilizationRates", "gpu") / 100

    def memory(self) -> tuple[float, float]:
        """The GiB in use, and in all."""
        return self._read("MemoryInfo", "used") / _GIB, self._read("MemoryInfo", "total") / _GIB

    def watts(self) -> float:
        return self._read("PowerUsage") / 1000
