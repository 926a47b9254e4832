"""The four wire formats in which agents talk to a model: what a request says, and a streamed reply's events.

`read` yields (role, text) in order, where the role is "user" or "tool". `tools` yields each tool's name, as `call`
wants it. `reply` takes the pieces of a text, or one call.
"""

import json
import uuid


def new_id():
    return f"id_{uuid.uuid4().hex}"


def texts(content):
    return [content] if isinstance(content, str) else [part["text"] for part in content or [] if "text" in part]


class ChatCompletions:
    @staticmethod
    def read(request):
        for message in request["messages"]:
            if message["role"] == "user":
                yield from (("user", text) for text in texts(message["content"]))
            elif message["role"] == "tool":
                yield "tool", "".join(texts(message["content"]))

    @staticmethod
    def tools(request):
        return [tool["function"]["name"] for tool in request.get("tools") or [] if "function" in tool]

    @staticmethod
    def reply(pieces, call):
        def chunk(delta, finish_reason=None):
            choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": finish_reason}
            return {"id": "reply", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}

        yield from (chunk({"content": piece}) for piece in pieces)
        if call:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            yield chunk({"tool_calls": [{"index": 0, "id": new_id(), "type": "function", "function": function}]})
        yield chunk({}, "tool_calls" if call else "stop") | {"usage": {"prompt_tokens": 1200, "completion_tokens": 0}}
        yield "[DONE]"


class Responses:
    @staticmethod
    def read(request):
        for item in request["input"]:
            if item.get("role") == "user":
                yield from (("user", text) for text in texts(item["content"]))
            elif item.get("type", "").endswith("call_output"):
                yield "tool", "".join(texts(item["output"]))

    @staticmethod
    def tools(request):
        # For the newer models they come among the input.
        for tool in (tool for holder in [request, *request["input"]] for tool in holder.get("tools") or []):
            if tool["type"] == "namespace":
                yield from (f"{tool['name']}.{inner['name']}" for inner in tool["tools"])
            elif "name" in tool:
                yield tool["name"]

    @staticmethod
    def reply(pieces, call):
        item = {"type": "message", "id": new_id(), "role": "assistant", "content": []}
        yield {"type": "response.created", "response": {"id": "reply", "created_at": 1, "model": "m"}}
        if call:
            namespace, _, name = call.name.rpartition(".")
            item = {"call_id": new_id(), "name": name, "namespace": namespace or None}
            item |= {"type": "function_call", "arguments": json.dumps(call.arguments)}
        else:
            yield {"type": "response.output_item.added", "output_index": 0, "item": item}
            said = ""
            for piece in pieces:
                said += piece
                yield {"type": "response.output_text.delta", "item_id": item["id"], "delta": piece}
            item["content"] = [{"type": "output_text", "text": said}]
        yield {"type": "response.output_item.done", "output_index": 0, "item": item}
        usage = {"input_tokens": 1200, "output_tokens": 0, "total_tokens": 1200}
        yield {"type": "response.completed", "response": {"id": "reply", "usage": usage}}


class Messages:
    @staticmethod
    def read(request):
        for content in (message["content"] for message in request["messages"] if message["role"] == "user"):
            for block in [{"text": content}] if isinstance(content, str) else content:
                if block.get("type") == "tool_result":
                    yield "tool", "".join(texts(block["content"]))
                elif "text" in block:
                    yield "user", block["text"]

    @staticmethod
    def tools(request):
        return [tool["name"] for tool in request.get("tools") or []]

    @staticmethod
    def reply(pieces, call):
        usage = {"input_tokens": 10, "output_tokens": 1}
        message = {"id": new_id(), "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
        if call:
            block = {"type": "tool_use", "id": new_id(), "name": call.name, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}]
        else:
            block, deltas = {"type": "text", "text": ""}, ({"type": "text_delta", "text": piece} for piece in pieces)
        yield {"type": "message_start", "message": message}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield from ({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage}
        yield {"type": "message_stop"}


class GenerateContent:
    @staticmethod
    def read(request):
        for part in (part for turn in request["contents"] if turn["role"] == "user" for part in turn["parts"]):
            if "functionResponse" in part:
                yield "tool", "".join(map(str, part["functionResponse"]["response"].values()))
            elif "text" in part:
                yield "user", part["text"]

    @staticmethod
    def tools(request):
        return [each["name"] for tool in request.get("tools") or [] for each in tool.get("functionDeclarations", [])]

    @staticmethod
    def reply(pieces, call):
        def chunk(part, **rest):
            return {"candidates": [{"content": {"role": "model", "parts": [part]}, **rest}]}

        yield from (chunk({"text": piece}) for piece in pieces)
        last = {"functionCall": {"name": call.name, "args": call.arguments}} if call else {"text": ""}
        yield chunk(last, finishReason="STOP")


BY_ROUTE = {
    "/chat/completions": ChatCompletions,
    "/responses": Responses,
    "/messages": Messages,
    ":streamGenerateContent": GenerateContent,
}
