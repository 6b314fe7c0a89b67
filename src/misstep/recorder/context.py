"""Which step is under way. Tasks inherit it as they do any context variable, and threads are made to."""

import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from misstep.recorder.steps import Step

#: Not OpenTelemetry's own current span, which may belong to a provider whose spans we never see.
current: ContextVar["Step | None"] = ContextVar("misstep.recorder.current", default=None)


@contextmanager
def within(step: "Step | None") -> Iterator[None]:
    outer = current.get()
    current.set(step)
    try:
        yield
    finally:
        current.set(outer)  # a token would be refused where a generator is closed from another task


def _carried(function: Callable[..., Any]) -> Callable[..., Any]:
    step = current.get()

    @functools.wraps(function)
    def carried(*arguments: Any, **options: Any) -> Any:
        with within(step):
            return function(*arguments, **options)

    return carried


@functools.cache
def carry_into_threads() -> None:
    """Make work that a step hands to another thread part of that step.

    Python starts threads with an empty context. Without this, each tool call in a pool would count as a run.
    """
    submit: Callable[..., Any] = ThreadPoolExecutor.submit
    start = threading.Thread.start

    @functools.wraps(submit)
    def submit_within_step(self: ThreadPoolExecutor, function: Any, /, *arguments: Any, **options: Any) -> Any:
        function = _carried(function) if current.get() else function
        with within(None):  # the pool may start a worker now, which outlives the step
            return submit(self, function, *arguments, **options)

    @functools.wraps(start)
    def start_within_step(self: threading.Thread) -> None:
        if current.get():
            self.run = _carried(self.run)  # type: ignore[method-assign]
        start(self)

    ThreadPoolExecutor.submit = submit_within_step  # type: ignore[assignment]
    threading.Thread.start = start_within_step  # type: ignore[method-assign]
