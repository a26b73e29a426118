"""Clocks, memory, tables, and calls into other processes."""

import ctypes
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch


def _seconds(step: Callable[[], Any]) -> float:
    start = time.perf_counter()
    step()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def milliseconds(step: Callable[[], Any], budget: float = 0.25) -> float:
    """The median of nine calls, or of as many as fit `budget` seconds. Slow calls run three times or once."""
    times = [_seconds(step)]
    while times[0] < 1 and (len(times) < (9 if times[0] < 0.3 else 3) or sum(times) < budget):
        times.append(_seconds(step))
    return 1000 * statistics.median(times)


def resident_gib(field: str = "VmHWM") -> float:
    """This process's peak memory, or with "VmRSS" its present one. Linux only."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 2**20


def peak_gib(step: Callable[[], Any], device: torch.device) -> float:
    """The most memory that `step` holds beyond what exists before it."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        step()
        return (torch.cuda.max_memory_allocated() - held) / 2**30
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_gib("VmRSS")
    step()
    return resident_gib() - before


def row(*cells: Any) -> None:
    shown = (f"{cell:,.0f}" if cell >= 1000 else f"{cell:.3g}" for cell in cells if isinstance(cell, float))
    print(
        "| " + " | ".join(next(shown) if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )


def heading(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def apart(python: str, function: str, *arguments: Any) -> Any:
    """The result of `benchmarks.MODULE.FUNCTION(*arguments)` in a new process."""
    module = f"benchmarks.{function.partition('.')[0]}"
    code = f"import json, sys, {module}; print(json.dumps(benchmarks.{function}(*json.loads(sys.argv[1]))))"
    command = [python, "-c", code, json.dumps(arguments, default=str)]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{function} failed under {python}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])
