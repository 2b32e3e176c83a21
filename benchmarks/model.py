"""The instant model behind every workload."""

from agency_swarm.history.items import texts_of
from agency_swarm.testing import call, delegate, reasoning
from workloads import DELTA, Report, Row, answer_of, message_of, orders_in


def reply(request):
    orders = orders_in(request.message)
    thoughts = [reasoning("I should weigh this with care. " * 20)] * orders["reasoning"]
    return [*thoughts, *_parts(request, orders)]


def _parts(request, orders):
    results = [_text(result) for result in request.results]
    numbers = [int(each.rstrip(".")) for each in results if not orders["delegates"]]
    if orders["deltas"]:
        return [DELTA * orders["deltas"]]
    if below := orders["delegates"]:
        passed_on = message_of(orders | {"delegates": below - 1})
        return results or [delegate(f"Math{below - 1}", passed_on)]
    if orders["parallel"] and not results:
        return [_add(request, 0, n + 1) for n in range(orders["parallel"])]
    if len(results) < orders["calls"]:
        return [_add(request, numbers[-1] if numbers else 0, len(results) + 1)]
    said = [item for item in request.items if item.get("role") in ("user", "assistant")]
    parts = [part for i in said if isinstance(i["content"], list) for part in i["content"]]
    answer = answer_of(
        sum(numbers if orders["parallel"] else numbers[-1:]),
        sum(any(texts_of(item)) for item in said) - 1,
        sum(part["type"] == "input_image" for part in parts),
        sum(each.count(".") for each in results),
    )
    rows = [Row(number=n, label=f"Row {n}") for n in range(orders["rows"])]
    return [Report(text=answer, rows=rows) if rows else answer]


def _add(request, a, b):
    # OpenAPI tools take their arguments one level down.
    first = request.body["tools"][0]
    nested = "parameters" in first.get("function", first)["parameters"]["properties"]
    return call("add", **{"parameters": {"a": a, "b": b}} if nested else {"a": a, "b": b})


def _text(result):
    return result if isinstance(result, str) else "".join(part["text"] for part in result)
