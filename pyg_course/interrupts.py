"""Ctrl-C, which must neither be lost nor cut a training step in two."""

import _thread
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def deferred_interrupt(enabled: bool) -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into an event, so that the step can end and be saved. A second one acts at once."""
    with _noticing(lambda previous: signal.signal(signal.SIGINT, previous), enabled) as interrupted:
        yield interrupted


@contextmanager
def sure_interrupt() -> Iterator[None]:
    """Ctrl-C ends the block with KeyboardInterrupt, even where a library swallows that or raises another error."""
    report = sys.unraisablehook

    def interrupt() -> None:
        if sys.unraisablehook is not report:
            _thread.interrupt_main()

    def again(unraisable: Any) -> None:  # numba compiles through callbacks, from which nothing can be raised
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(0.05, interrupt).start()
        else:
            report(unraisable)

    sys.unraisablehook = again
    try:
        with _noticing(lambda previous: previous(signal.SIGINT, None), True):
            yield
    finally:
        sys.unraisablehook = report


@contextmanager
def _noticing(react: Callable[[Any], Any], enabled: bool) -> Iterator[threading.Event]:
    interrupted, previous = threading.Event(), signal.getsignal(signal.SIGINT)
    if not enabled or not callable(previous) or threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def note(*_: object) -> None:
        interrupted.set()
        react(previous)

    signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    except Exception:
        if not interrupted.is_set():
            raise
    finally:
        signal.signal(signal.SIGINT, previous)
    if interrupted.is_set():
        raise KeyboardInterrupt
