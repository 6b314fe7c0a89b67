"""The steps of a run. Each is a context manager, and a decorator."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar, cast

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, StatusCode, Tracer

from misstep.recorder import context, names, responses
from misstep.recorder.decorating import decorate
from misstep.recorder.values import as_attribute, as_text, described, member

F = TypeVar("F", bound=Callable[..., Any])

_ERROR_TEXT = re.compile(r"\s*(?:([A-Z]\w*(?:Error|Exception))|(?i:error)):")


@dataclass(frozen=True)
class Tracing:
    """What the steps of one recorder share."""

    tracer: Tracer
    content: bool
    #: The provider is the application's own, so our spans and its spans nest in each other.
    shared: bool

    def current(self) -> Span | None:
        ours, theirs = context.current.get(), trace.get_current_span()
        if self.shared and theirs.get_span_context().is_valid:
            return theirs
        return ours._span if ours else None


class Step:
    """Something that the agent does. An exception that leaves the block marks it as failed, and is raised on."""

    #: What the span's name begins with, and the attribute that holds the step's own name.
    _operation: ClassVar[str] = ""
    _name_attribute: ClassVar[str] = ""
    _content_attributes: ClassVar[tuple[str, str]] = names.INPUT_AND_OUTPUT

    def __init__(self, tracing: Tracing, name: str | None, input: Any, attributes: Mapping[str, Any]) -> None:
        self._tracing, self._name, self._input = tracing, name, input
        #: The innermost run around the step, once it has begun.
        self.run: Run | None = None
        self._attributes = attributes
        self._span: Span = trace.INVALID_SPAN
        self._exits = ExitStack()

    @property
    def trace_id(self) -> str:
        """The id of the run, as ``traces.trace_id`` will have it."""
        return trace.format_trace_id(self._span.get_span_context().trace_id)

    @property
    def span_id(self) -> str:
        return trace.format_span_id(self._span.get_span_context().span_id)

    def output(self, value: Any) -> None:
        """Record what the step produced."""
        if value is not None:
            self._span.set_attribute(self._content_attributes[1], as_text(value))

    def set(self, attributes: Mapping[str, Any]) -> None:
        """Add attributes. They are recorded even without ``content``, and are redacted."""
        self._span.set_attributes(span_attributes(attributes))

    def fail(self, message: str | None = None, *, type: str | None = None) -> None:
        """Mark the step as failed, for a failure that raises no exception."""
        self._span.set_status(StatusCode.ERROR, None if message is None else described(message))
        self.set({"error.type": type})

    def __enter__(self) -> Self:
        self._exits.enter_context(self._lasting())
        self._exits.enter_context(self._active())
        return self

    def __exit__(self, *exception: Any) -> None:
        self._exits.__exit__(*exception)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exception: Any) -> None:
        self.__exit__(*exception)

    def __call__(self, function: F) -> F:
        """Record every call of ``function``, with its arguments as input and its result as output."""

        def new_step(arguments: dict[str, Any]) -> Step:
            step = copy.copy(self)
            step._name = self._name or self._name_for(function, arguments)
            step._input = self._input_from(arguments) if self._input is None else self._input
            step._exits = ExitStack()
            return step

        return cast(F, decorate(function, new_step))

    # For `decorate`

    def _returned(self, value: Any) -> Any:
        self.output(value)
        return value

    @contextmanager
    def _lasting(self) -> Iterator[Self]:
        """From the step's beginning to its end."""
        parent, name = self._find_parent(), None if self._name is None else described(self._name)
        outer = context.current.get()
        self.run = self if isinstance(self, Run) else outer.run if outer else None
        self._span = self._tracing.tracer.start_span(
            " ".join(filter(None, (self._operation, name))) or "step",
            context=trace.set_span_in_context(parent, Context()) if parent else Context(),
        )
        if self._operation:
            self.set({names.OPERATION: self._operation, self._name_attribute: name})
        self.set(self._attributes)
        if self._input is not None:
            self._span.set_attribute(self._content_attributes[0], as_text(self._input))
        try:
            yield self
        except BaseException as error:
            if not isinstance(error, GeneratorExit) and not (isinstance(error, SystemExit) and not error.code):
                self.fail(described(error), type=type(error).__name__)
            raise
        finally:
            self._span.end()

    def _active(self) -> AbstractContextManager[Any]:
        """While this lasts, new steps are part of this one."""
        stack = ExitStack()
        stack.enter_context(context.within(self))
        if self._tracing.shared:
            stack.enter_context(trace.use_span(self._span, record_exception=False, set_status_on_exception=False))
        return stack

    def _find_parent(self) -> Span | None:
        return self._tracing.current()

    def _name_for(self, function: Callable[..., Any], arguments: dict[str, Any]) -> str | None:
        return getattr(function, "__name__", None)

    def _input_from(self, arguments: dict[str, Any]) -> Any:
        return next(iter(arguments.values())) if len(arguments) == 1 else arguments or None


class Run(Step):
    """One attempt of an agent at a task. Within another run, it is a sub-agent."""

    _operation, _name_attribute = "invoke_agent", "gen_ai.agent.name"

    def stop(self, reason: str, *, limit: float | None = None) -> None:
        """Say why the run ends.

        Args:
            reason: Such as ``max_turns``, ``budget_exceeded`` or ``refusal``, which are failures;
                ``awaiting_approval``, which leaves the outcome unknown; or ``completed`` and ``handoff``.
            limit: The limit that was hit.
        """
        self.set({names.STOP_REASON: reason, "agent.limit": limit})

    def evaluation(self, name: str, **verdict: Any) -> None:
        """`Recorder.evaluation` for this run. It also works after the run has ended."""
        record_evaluation(self._tracing, self._span, name, **verdict)

    def _find_parent(self) -> Span | None:
        # A task or thread can outlive the run that started it. What it then begins is a run of its own.
        parent = super()._find_parent()
        return parent if parent and (parent.is_recording() or parent.get_span_context().is_remote) else None


class ModelCall(Step):
    """One request to a model. Record each retry as a call of its own."""

    _operation, _name_attribute, _content_attributes = "chat", "gen_ai.request.model", names.MESSAGES

    def response(self, response: Any) -> None:
        """Record the reply, tokens, model and finish reason from a response of Anthropic or OpenAI."""
        self.set(responses.response_attributes(response))
        self.output(responses.reply(response))

    def usage(self, usage: Any = None, /, **counts: int) -> None:
        """Record tokens, from a provider's ``usage`` object or as counts.

        The counts are ``input_tokens``, which includes the cache, ``output_tokens``, ``cache_read_tokens`` and
        ``cache_write_tokens``.
        """
        self.set(responses.usage_attributes(counts if usage is None else usage))

    def _returned(self, value: Any) -> Any:
        if responses.reply(value) is None:
            return super()._returned(value)
        self.response(value)
        return value

    def _name_for(self, function: Callable[..., Any], arguments: dict[str, Any]) -> str | None:
        return arguments.get("model")

    def _input_from(self, arguments: dict[str, Any]) -> Any:
        return arguments.get("messages") or arguments.get("input") or super()._input_from(arguments)


class ToolCall(Step):
    """One execution of a tool."""

    _operation, _name_attribute, _content_attributes = "execute_tool", "gen_ai.tool.name", names.ARGUMENTS_AND_RESULT

    def output(self, value: Any) -> None:
        """Record the result. One that reports an error marks the call as failed, since it may not be stored."""
        super().output(value)
        if error_type := _reported_error(value):
            message = as_text(member(value, "error") or value) if self._tracing.content else None
            self.fail(message, type=error_type)

    def _input_from(self, arguments: dict[str, Any]) -> Any:
        return arguments


def _reported_error(result: Any) -> str | None:
    """The type of the error that a tool's result reports, if it reports one."""
    if isinstance(result, str):
        found = _ERROR_TEXT.match(result)
        return (found[1] or "tool_error") if found else None
    error = member(result, "error")
    is_error = (
        (isinstance(error, str | dict) and len(error) > 0)
        or any(member(result, flag) is True for flag in ("error", "is_error", "isError"))
        or any(member(result, flag) is False for flag in ("success", "ok"))
    )
    return "tool_error" if is_error else None


def record_evaluation(
    tracing: Tracing,
    parent: Span,
    name: str,
    *,
    passed: bool | None = None,
    score: float | None = None,
    explanation: str | None = None,
    version: str | None = None,
) -> None:
    attributes = {
        "span.kind": "eval",
        names.EVALUATION: name,
        names.VERDICT: None if passed is None else "pass" if passed else "fail",
        names.SCORE: None if score is None else float(score),
        names.EXPLANATION: explanation,
        "gen_ai.evaluation.version": version,
    }
    # A verdict that comes later is dated to the end of its run, which would otherwise seem to have taken longer.
    at = getattr(parent, "end_time", None)
    within = trace.set_span_in_context(parent, Context())
    tracing.tracer.start_span(name, within, attributes=span_attributes(attributes), start_time=at).end(at)


def span_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """``attributes`` in the types that OpenTelemetry allows, without those that are None."""
    return {
        str(name): value if _is_words(value) else as_attribute(value)
        for name, value in attributes.items()
        if value is not None
    }


def _is_words(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
