"""What a response from Anthropic or OpenAI says, in the terms of the GenAI conventions."""

from typing import Any

from misstep.recorder import names
from misstep.recorder.values import member


def response_attributes(response: Any) -> dict[str, Any]:
    """From Anthropic's Messages, or OpenAI's Chat Completions or Responses, as SDK objects or as dicts."""
    reasons = [member(choice, "finish_reason") for choice in _choices(response)]
    reasons += member(response, "stop_reason"), member(response, "incomplete_details", "reason")
    return {
        "gen_ai.response.id": member(response, "id"),
        "gen_ai.response.model": member(response, "model"),
        names.FINISH_REASONS: [reason for reason in reasons if reason] or None,
        **usage_attributes(member(response, "usage")),
    }


def reply(response: Any) -> Any:
    """The messages that the model wrote."""
    if choices := _choices(response):
        return [member(choice, "message") for choice in choices]
    if (content := member(response, "content")) is not None:
        return [{"role": "assistant", "content": content}]
    return member(response, "output")


def _choices(response: Any) -> list[Any]:
    choices = member(response, "choices")
    return choices if isinstance(choices, list) else []


def usage_attributes(usage: Any) -> dict[str, int | None]:
    """Token counts with the cache inside the input count. What the provider did not report stays unknown."""

    def count(*paths: str) -> int | None:
        found = (member(usage, *path.split(".")) for path in paths)
        return next((value for value in found if isinstance(value, int)), None)

    prompt = count("prompt_tokens")
    if prompt is None and (prompt := count("input_tokens")) is not None:
        # Only Anthropic has these names, and only it counts the cache beside the input.
        prompt += (count("cache_read_input_tokens") or 0) + (count("cache_creation_input_tokens") or 0)
    return {
        "gen_ai.usage.input_tokens": prompt,
        "gen_ai.usage.output_tokens": count("output_tokens", "completion_tokens"),
        "gen_ai.usage.cache_read.input_tokens": count(
            "cache_read_tokens",
            "cache_read_input_tokens",
            "prompt_tokens_details.cached_tokens",
            "input_tokens_details.cached_tokens",
        ),
        "gen_ai.usage.cache_write.input_tokens": count(
            "cache_write_tokens",
            "cache_creation_input_tokens",
            "prompt_tokens_details.cache_write_tokens",
            "input_tokens_details.cache_write_tokens",
        ),
        "gen_ai.usage.reasoning.output_tokens": count(
            "completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens"
        ),
    }
