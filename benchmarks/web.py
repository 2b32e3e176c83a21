"""The web app in Chromium, on a small and a large input: `python benchmarks/web.py`."""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

from agency_swarm import Agency, Agent
from agency_swarm.testing import Script

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from browser import button, chromium, say, showing, web_app
from support import add

ANSWER = "Some **bold** words.\n\n- one\n- two\n\n```python\nprint(1)\n```\n\nAnd a last line."
ROUNDS = 5
FOLDER = tempfile.TemporaryDirectory()
ANSWERED = "(turns) => document.querySelectorAll('.receipt').length === turns"
EACH_FRAME = """async ([selector, action]) => {
  const element = document.querySelector(selector);
  const frame = () => new Promise(requestAnimationFrame);
  const middle = { clientX: 700, clientY: 400 };
  const start = await frame();
  for (let n = 0; n < 120; n++) {
    if (action === "scroll") element.scrollTop -= 80;
    else element.dispatchEvent(new WheelEvent("wheel", { ...middle, deltaY: n < 60 ? -8 : 8 }));
    await frame();
  }
  return 120_000 / (performance.now() - start);
}"""


async def opening(page, selector):
    times = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        await page.reload()
        await page.wait_for_function("(s) => document.querySelector(s)", arg=selector)
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)


async def page_cpu(page, work):
    """Return what `work` gives, and the milliseconds of CPU that the page's thread used."""
    session = await page.context.new_cdp_session(page)
    await session.send("Performance.enable", {"timeDomain": "threadTicks"})

    async def used():
        metrics = (await session.send("Performance.getMetrics"))["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "TaskDuration") * 1000

    before, result = await used(), await work()
    return result, await used() - before


async def frames(page, selector, action):
    rate, cpu = await page_cpu(page, lambda: page.evaluate(EACH_FRAME, [selector, action]))
    return {f"{action}, frames a second": rate, f"{action}, CPU ms a frame": cpu / 120}


async def thread(browser, messages):
    agency = Agency(Agent(name="A"), store=f"sqlite:///{FOLDER.name}/{messages}.db")
    for _ in range(messages // 2):
        await agency.thread("t", "local").get_response("Why?")
    async with showing(browser, web_app(agency), "#chat=t") as page:

        async def answer():
            await say(page, "More")
            await page.wait_for_function(ANSWERED, arg=messages // 2 + 1)

        figures = {"open, ms": await opening(page, ".markdown")}
        figures |= await frames(page, ".transcript", "scroll")
        await page.evaluate("""async () => {
          for (let more; (more = document.querySelector(".column > .button")); more.click())
            await new Promise(requestAnimationFrame);
        }""")
        figures |= {
            f"{k}, all shown": v for k, v in (await frames(page, ".transcript", "scroll")).items()
        }
        typing = page.locator("textarea").press_sequentially
        _, cpu = await page_cpu(page, lambda: typing("x" * 50, delay=20))
        figures["type, CPU ms a key, all shown"] = cpu / 50
        figures["a long answer, CPU ms, all shown"] = (await page_cpu(page, answer))[1]
    return figures


async def graph(browser, size):
    agents = [Agent(name=f"Agent {n}", tools=[add]) for n in range(size)]
    flows = [(agents[(n - 1) // 4], agents[n]) for n in range(1, size)]
    app = web_app(Agency(agents[0], communication_flows=flows))
    async with showing(browser, app, "#graph") as page:
        figures = {"open, ms": await opening(page, ".node")}
        await button(page, "With tools").click()
        await page.locator(".node.tool").first.wait_for()
        return figures | await frames(page, ".frame", "zoom")


async def main():
    def reply(request):
        return "\n\n".join([ANSWER] * (1 if request.message == "Why?" else 30))

    with FOLDER, Script({"A": reply}):
        async with chromium() as browser:
            for measure, unit, sizes in (
                (thread, "messages", (40, 2000)),
                (graph, "agents", (6, 60)),
            ):
                small, large = [await measure(browser, size) for size in sizes]
                print(f"\n| | {sizes[0]} {unit} | {sizes[1]:,} {unit} | Ratio |\n|-|-|-|-|")
                for name, value in large.items():
                    print(
                        f"| {name} | {small[name]:.1f} | {value:.1f} | {value / small[name]:.1f} |"
                    )


if __name__ == "__main__":
    asyncio.run(main())
