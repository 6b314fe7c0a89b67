"""What each convention calls the things that Misstep has columns for.

The first name that a span has wins; aliases are never added up. Names match whatever their case and
punctuation, so ``task.id`` also stands for ``task_id``, ``taskId`` and ``Task-ID``. A dotted name also reaches
into an object: ``usage.input_tokens`` finds ``{"usage": {"input_tokens": 3}}``.
"""

import functools
import re

Names = tuple[str, ...]


@functools.lru_cache(maxsize=1 << 16)
def plain(name: str) -> str:
    """``name`` without case or punctuation."""
    return re.sub(r"[\W_]+", "", name).lower()


def _names(text: str) -> Names:
    return tuple(text.split())


def _under(prefixes: str, text: str) -> Names:
    return tuple(prefix + name for prefix in prefixes.split() for name in text.split())


def _anywhere(text: str) -> Names:
    """The names as they are, then in each place where a framework puts the application's own labels."""
    places = """metadata. langfuse.trace.metadata. langfuse.observation.metadata. langsmith.metadata.
        traceloop.association.properties. ai.telemetry.metadata. ai.settings.context. app."""
    return _names(text) + _under(places, text)


# What a span is

KIND = _names("""
    openinference.span.kind langfuse.observation.type mlflow.spanType ai.operationId gen_ai.operation.name
    traceloop.span.kind llm.request.type langsmith.span.kind gen_ai.span.kind lmnr.span.type mcp.method.name
    spring.ai.kind span.kind span.type step.type run.type""")
#: These may as well be a tool's argument, so the span's name is asked first.
LOOSE_KIND = _names("kind type")
#: A container is the agent if it is the root, and plumbing anywhere else.
CONTAINER = "container"
KIND_WORDS = {
    "agent": _names("""
        agent invoke_agent invoke_workflow agent_run agent.invoke subagent ai.generateText ai.streamText
        ai.generateObject ai.streamObject"""),
    "user": _names("user human user_message user_turn user_input"),
    "plan": _names("plan planner planning"),
    "model": _names("""
        model llm chat chat_model completion chat_completion text_completion generate_content generation
        chat.completions chat.streaming_completions responses inference
        llm_call model_call call_llm llm_request model_request ai.generateText.doGenerate
        ai.streamText.doStream ai.generateObject.doGenerate ai.streamObject.doStream"""),
    "tool": _names("""
        tool tool_call tool_use execute_tool tool_execution call_tool function function_call ai.toolCall
        tools/call"""),
    "retrieval": _names("""
        retrieval retriever retrieve rerank reranker embedding embeddings ai.embed ai.embed.doEmbed
        ai.embedMany ai.embedMany.doEmbed"""),
    "guardrail": _names("guardrail guard moderation"),
    "approval": _names("approval human_approval"),
    "eval": _names("eval evaluation evaluator grader scorer judge"),
    "other": _names("other create_agent execute_event_loop_cycle parser prompt"),
    CONTAINER: _names("chain task workflow run trace session episode"),
}
#: Beginnings of span names that the GenAI and MCP conventions follow with a space and a subject.
OPERATIONS = _names("chat text_completion generate_content embeddings execute_tool invoke_agent tools/call")
#: Google ADK sums up parallel calls in one more tool span, under this name.
NOT_TOOLS = ("(merged tools)", "(merged)")
#: A span with one of these is a request or query below the level of an agent's steps.
PLUMBING = _names("http.request.method http.method db.system db.system.name rpc.system")

VERDICT = _names("gen_ai.evaluation.score.label gen_ai.evaluation.score.value")
TOOL = _names("gen_ai.tool.name tool.name ai.toolCall.name spring.ai.tool.definition.name tool")
TOOL_OF_A_TOOL_SPAN = _names("tool_call.function.name traceloop.entity.name function.name")
#: Only instrumentation of a model call writes these. Anybody may note ``model`` on any span.
CALLED_MODEL = _names("""
    gen_ai.response.model ai.response.model llm.model_name langfuse.observation.model.name mlflow.llm.model
    gen_ai.request.model ai.model.id llm.response.model llm.request.model llm.model""")
MODEL = CALLED_MODEL + _names("model model.name model.id embedding.model_name")

TOOL_CALL_ID = _names(
    "gen_ai.tool.call.id ai.toolCall.id spring.ai.tool.call.id tool.id tool_use_id call_id"
) + _anywhere("tool_call.id lc_tool_call_id")
RESPONSE_ID = _names("gen_ai.response.id ai.response.id llm.response.id response.id")
FINISH_REASON = _names("""
    gen_ai.response.finish_reasons gen_ai.response.finish_reason llm.finish_reason ai.response.finishReason
    ai.finishReason gen_ai.completion.0.finish_reason llm.response.finish_reason llm.response.stop_reason
    anthropic.message.stop_reason finish_reason""")
FINISH_REASON_OF_A_MODEL = _names("stop_reason")

_PROMPT_VERSION = _names("""
    versions.prompt prompt.version gen_ai.prompt.version llm.prompt_template.version
    langfuse.observation.prompt.version traceloop.prompt.version""")
VERSION_BY_KIND = {
    "model": _PROMPT_VERSION,
    "plan": _PROMPT_VERSION,
    "tool": _names("versions.tool tool.version gen_ai.tool.version"),
    "retrieval": _names("versions.retriever retriever.version index.version"),
    "eval": _names("""
        versions.evaluator versions.grader evaluator.version grader.version eval.version
        gen_ai.evaluation.version"""),
}
VERSION = _names("version traceloop.entity.version")

# What went in and came out

INPUT = _names("""
    gen_ai.input.messages gen_ai.tool.call.arguments ai.prompt.messages ai.toolCall.args ai.toolCall.input
    langfuse.observation.input mlflow.spanInputs traceloop.entity.input lmnr.span.input llm.input_messages
    gen_ai.request.messages spring.ai.tool.call.arguments input.value gen_ai.prompt ai.prompt
    gen_ai.retrieval.query.text langfuse.trace.input input inputs""")
OUTPUT = _names("""
    gen_ai.output.messages gen_ai.tool.call.result ai.toolCall.result ai.toolCall.output ai.response.object
    langfuse.observation.output mlflow.spanOutputs traceloop.entity.output lmnr.span.output
    spring.ai.tool.call.result llm.output_messages output.value gen_ai.completion gen_ai.retrieval.documents
    langfuse.trace.output output outputs""")
INPUT_BY_KIND = {
    "tool": _names("""
        gcp.vertex.agent.tool_call_args tool.arguments gen_ai.tool.arguments gen_ai.tool.input tool.args
        tool.input tool_call.function.arguments arguments args parameters params"""),
    "model": _names("gcp.vertex.agent.llm_request llm.prompts input.messages messages prompt"),
    "user": _names("content text message"),
    "retrieval": _names("query"),
    "agent": _names("user.input user.message user.query user.request request goal prompt query question"),
}
OUTPUT_BY_KIND = {
    "tool": _names("""
        gcp.vertex.agent.tool_response tool.result tool.response tool.output gen_ai.tool.output result
        response observation"""),
    "model": _names("gcp.vertex.agent.llm_response output.messages completion response"),
    "retrieval": _names("retrieval.documents documents results"),
    "agent": _names("final_result final_answer final_output answer response result"),
}
#: Lists that are spread over numbered attributes, such as ``gen_ai.prompt.0.role``.
FLATTENED_INPUT = _names("llm.input_messages gen_ai.prompt llm.prompts")
FLATTENED_OUTPUT = _names("llm.output_messages gen_ai.completion llm.completions retrieval.documents")
#: OpenInference's extra levels. Without them its messages have the shape of OpenAI's.
FLATTENED_STEPS = {
    "message": None,
    "tool_call": None,
    "message_content": None,
    "document": None,
    "annotation": None,
    "evaluation": None,
    "contents": "content",
}
#: The Vercel AI SDK and Sentry record a reply in two halves.
REPLY_TEXT = _names("ai.response.text ai.result.text gen_ai.response.text")
REPLY_TOOL_CALLS = _names("ai.response.toolCalls ai.result.toolCalls gen_ai.response.tool_calls")
#: The provider's response as it came, beside the flattened messages.
RAW_RESPONSE = _names("output.value")
#: Messages as events or logs, from the GenAI conventions up to 1.36: one event for each message.
MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
CHOICE_EVENT = "gen_ai.choice"
#: Events, from before and after those, whose attributes are named as they would be on the span.
CONTENT_EVENTS = _names("gen_ai.client.inference.operation.details gen_ai.content.prompt gen_ai.content.completion")
#: Where Pydantic AI before 1.0 lists such events, on the span itself.
LISTED_EVENTS = _names("events")
#: OpenInference's scores and feedback on a span or its run.
FLATTENED_FEEDBACK = _names("trace.evaluations trace.annotations evaluations annotations")

# What it used

_LANGFUSE = "langfuse.observation.usage_details."
_USAGE = f"gen_ai.usage. llm.usage. ai.usage. mlflow.chat.tokenUsage. {_LANGFUSE} usage. token_usage. usage_metadata."


def _usage(own: str, common: str, home_made: str = "") -> Names:
    return _names(own) + _under(_USAGE, common) + _names(common) + _names(home_made)


USAGE = {
    "input_tokens": _usage(
        "gen_ai.usage.input_tokens llm.token_count.prompt gen_ai.response.prompt_tokens",
        "input_tokens prompt_tokens prompt_token_count",
        f"{_LANGFUSE}input usage.input tokens.in tokens.input tokens.prompt llm.input_tokens",
    ),
    "output_tokens": _usage(
        "gen_ai.usage.output_tokens llm.token_count.completion gen_ai.response.completion_tokens",
        "output_tokens completion_tokens candidates_token_count",
        f"{_LANGFUSE}output usage.output tokens.out tokens.output tokens.completion llm.output_tokens",
    ),
    "cache_read_tokens": _usage(
        "gen_ai.usage.cache_read.input_tokens llm.token_count.prompt_details.cache_read",
        """cache_read_input_tokens cache_read_tokens cached_input_tokens cached_tokens input_cached_tokens
        input_cache_read details.cache_read_tokens details.cache_read_input_tokens
        prompt_tokens_details.cached_tokens input_tokens_details.cached_tokens
        input_token_details.cache_read input_tokens.cached inputTokenDetails.cacheReadTokens
        cached_content_token_count prompt_cache_hit_tokens""",
    ),
    "cache_write_tokens": _usage(
        "gen_ai.usage.cache_write.input_tokens llm.token_count.prompt_details.cache_write",
        """cache_creation_input_tokens cache_write_input_tokens cache_write_tokens cache_creation_tokens
        input_cache_creation details.cache_write_tokens details.cache_creation_input_tokens
        input_token_details.cache_creation input_tokens.cache_write inputTokenDetails.cacheWriteTokens""",
    ),
    "cost_usd": _names("""
        gen_ai.usage.cost gen_ai.usage.total_cost gen_ai.cost.total_cost llm.cost.total operation.cost
        langfuse.observation.cost_details.total mlflow.llm.cost.total_cost cost.usd total_cost_usd usage.cost"""),
}
#: On a tool span, these are more likely what something that it sells costs.
COST_OF_A_MODEL = _names("cost.total total_cost cost")
#: Langfuse splits cache writes by lifetime, and leaves only the rest in the plain count.
CACHE_WRITES_APART = _under(_LANGFUSE, "input_cache_creation_5m input_cache_creation_1h")
#: Input counts that leave the cache out, each with the counts that stand beside it: Langfuse's, and Anthropic's
#: own. Everywhere else the cache is inside the input count.
BESIDE_INPUT = {
    f"{_LANGFUSE}input": _under(
        _LANGFUSE,
        """cache_read_input_tokens cache_creation_input_tokens input_cached_tokens input_cache_read
        input_cache_creation input_cache_creation_5m input_cache_creation_1h input_audio input_audio_tokens""",
    ),
    "usage.input_tokens": _under("usage.", "cache_read_input_tokens cache_creation_input_tokens"),
    "input_tokens": _names("cache_read_input_tokens cache_creation_input_tokens"),
}
BESIDE_OUTPUT = {
    f"{_LANGFUSE}output": _under(
        _LANGFUSE, "output_reasoning output_reasoning_tokens output_audio output_audio_tokens"
    ),
    # Gemini counts thinking apart.
    "usage_metadata.candidates_token_count": ("usage_metadata.thoughts_token_count",),
    "usage.candidates_token_count": ("usage.thoughts_token_count",),
    "candidates_token_count": ("thoughts_token_count",),
}

# How it ended

STATUS = _names("otel.status_code gen_ai.tool.status langfuse.observation.level tool.status status")
OK_WORDS = _names("ok success succeeded successful complete completed done finished true 1 status_code_ok")
UNSET_WORDS = _names("unset status_code_unset default debug info warning none null unknown 0")
ERROR_WORDS = _names("error errored err exception fail failed failure fatal false 2 status_code_error")
#: Statuses that are errors and also say which.
ERROR_TYPE_WORDS = _names("""
    timeout timed_out deadline_exceeded rate_limited throttled unavailable crashed aborted cancelled canceled
    not_found unauthorized unauthenticated forbidden permission_denied resource_exhausted invalid_argument""")
UNFINISHED_WORDS = _names("""
    running in_progress pending queued processing started paused interrupted waiting awaiting_approval""")
FAILED_FLAG = _names("is_error error failed")
SUCCEEDED_FLAG = _names("tool.success success ok")
ERROR_TYPE = _names("error.type error.code error.kind error.class error.name exception.type")
ERROR_MESSAGE = _names("""
    error.message error.msg exception.message langfuse.observation.status_message otel.status_description
    status.message error exception""")
#: Exceptions that frameworks raise to steer a run, with the reason for stopping that each implies.
CONTROL_FLOW = {
    "GraphInterrupt": "interrupted",
    "NodeInterrupt": "interrupted",
    "InterruptException": "interrupted",
    "ApprovalRequired": "interrupted",
    "CallDeferred": "interrupted",
    "ParentCommand": None,
}

# What it says about its run

RUN_FACTS = {
    "run_session_id": _names("""
        gen_ai.conversation.id langfuse.session.id mlflow.trace.session langsmith.trace.session_id
        gcp.vertex.agent.session_id""")
    + _anywhere("session.id conversation.id thread_id"),
    "run_suite": _anywhere("suite suite.name test.suite.name benchmark benchmark.name"),
    "run_task_id": _anywhere("task.id test_case.id scenario.id"),
    "run_version": _names("gen_ai.agent.version versions.agent")
    + _anywhere("agent.version")
    + _names("langfuse.version langfuse.release app.version"),
    "run_tenant": _anywhere("tenant.id tenant tenant.name"),
    "run_user_id": _names("enduser.id langfuse.user.id mlflow.trace.user") + _anywhere("user.id"),
    "run_stop_reason": _names("agent.outcome agent.stop_reason run.stop_reason termination_reason"),
}
#: Names that speak of the run only on an agent span. On a tool span, ``version`` is the tool's.
RUN_FACTS_OF_AN_AGENT = {
    "run_version": _anywhere("version release"),
    "run_tenant": _anywhere("org.id organization.id"),
    "run_stop_reason": _names("stop_reason end_reason exit_reason run.outcome outcome"),
}
SERVICE_VERSION = _names("service.version metadata.revision_id")
WEIGHT = _names("sampling.weight sample.weight")
