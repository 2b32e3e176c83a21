"""The web app, in Chromium."""

import base64
import json
import re

import pytest
import pytest_asyncio
from fastapi import Cookie, FastAPI
from playwright.async_api import expect

from agency_swarm import Agency, Agent, Handoff, function_tool
from agency_swarm.models.settings import DEFAULT_MODEL
from agency_swarm.swarms import SequentialWorkflow
from agency_swarm.testing import Script, call, cut, delegate, http_error, transfer
from agency_swarm.ui.demos.realtime import RealtimeDemoLauncher
from browser import button, chromium, say, showing, visiting, web_app
from serving import Desk, PausingScript
from support import add, solo
from voice_provider import VoiceProvider

pytestmark = pytest.mark.asyncio(loop_scope="module")

REFUND = {
    "Triage": [delegate("Billing", "Refund 7"), lambda request: request.results[0]],
    "Billing": [call("refund", order=7), lambda request: request.results[0]],
}
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
MARKUP = "<img src=x onerror=alert(1)></script><b>bold"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with chromium() as browser:
        yield browser


@pytest.fixture(autouse=True)
def plain_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("WORKSPACE_DIR", str(tmp_path))
    monkeypatch.delenv("APP_TOKEN", raising=False)


def answers(page):
    return page.locator(".answer > .markdown")


async def visit(page, view):
    await page.get_by_label("Views").get_by_role("link", name=view).click()


async def test_a_chat_has_starters_markdown_and_cost_and_can_be_renamed_and_deleted(browser):
    agency = solo(conversation_starters=["Show code"], quick_replies=["Thanks"])
    with Script({"A": ["**Here** it is:\n```python\nif a < b: pass\n```", "Bye."]}) as script:
        async with showing(browser, web_app(agency)) as page:
            await button(page, "Show code").click()
            await expect(page.locator(".markdown strong")).to_have_text("Here")
            await expect(page.locator("pre .hljs-keyword")).to_have_text(["if", "pass"])
            await expect(page.locator("pre")).to_have_text("if a < b: pass")
            await expect(page.locator(".receipt")).to_contain_text(re.compile(r"\$0\.0\d+\d+ tok"))
            await button(page, "Thanks").click()
            await expect(answers(page).last).to_have_text("Bye.")

            await page.get_by_role("textbox").fill("Unsent")
            await page.get_by_role("link", name="New chat").click()
            await expect(page.locator(".turn")).to_have_count(0)
            await page.get_by_role("link", name="Show code").click()
            await expect(page.locator(".turn")).to_have_count(2)
            await expect(page.get_by_role("textbox")).to_have_value("Unsent")
            await page.get_by_role("link", name="Show code").hover()
            await button(page, "Rename").click()
            await page.get_by_label("Title").fill("Mine")
            await page.keyboard.press("Enter")
            await expect(page.get_by_role("heading", level=1)).to_have_text("Mine")
            await button(page, "Delete").click()
            await button(page, "Yes, delete").click()
            await expect(page.get_by_text("Your chats will be listed here.")).to_be_visible()
            await page.go_back()
            await expect(page.get_by_text("This chat is gone")).to_be_visible()
    assert script.asked("A") == ["Show code", "Thanks"]


async def test_delegations_fold_and_read_the_same_after_a_reload(browser):
    a, b, c = Agent(name="A"), Agent(name="B", tools=[add]), Agent(name="C")
    lines = {
        "A": [delegate("B", "Add them"), transfer("C")],
        "B": [call("add", a=20, b=22), "It makes 42"],
        "C": ["Done."],
    }
    with Script(lines):
        agency = Agency(a, communication_flows=[a > b, (a, c, Handoff)])
        async with showing(browser, web_app(agency)) as page:
            await say(page, "Hi")
            for _ in range(2):
                await expect(answers(page)).to_have_text(["Done."])
                await expect(page.locator(".handoff")).to_have_text("Handed over to C")
                await expect(page.get_by_text("It makes 42")).to_have_count(0)
                await page.get_by_role("button", name="B Add them").press("Enter")
                await expect(page.get_by_text("It makes 42")).to_be_visible()
                await page.get_by_role("button", name="add a: 20, b: 22").click()
                await expect(page.locator(".delegate pre").last).to_have_text("42")
                await page.reload()


async def test_a_reload_or_a_lost_connection_picks_the_answer_up_again(browser, new_store):
    agency = Desk(store=new_store("sqlite")).agency
    with PausingScript({"Triage": ["First this. Then that."]}) as script:
        async with showing(browser, web_app(agency)) as page:
            await say(page, "Hi")
            await expect(answers(page)).to_have_text(["First this."])
            await page.reload()
            await expect(answers(page)).to_have_text(["First this."])

            await page.route("**/events?*", lambda route: route.abort())
            await page.evaluate("window.stop()")
            await expect(page.get_by_role("alert")).to_contain_text("The connection is lost")
            await page.unroute_all()
            await expect(page.get_by_role("alert")).to_have_count(0)
            script.go.set()
            await expect(answers(page)).to_have_text(["First this. Then that."])
    assert script.asked("Triage") == ["Hi"]


async def test_a_run_can_be_stopped_and_a_failure_names_its_cause(browser):
    with Script({"Triage": [call("slow"), http_error(401, "Wrong key.")]}):
        async with showing(browser, web_app(Desk().agency)) as page:
            await say(page, "Hi")
            await expect(page.locator(".step .spinner")).to_be_visible()
            await button(page, "Stop").click()
            await expect(page.locator(".receipt")).to_contain_text("Stopped")
            await say(page, "Again")
            await expect(page.get_by_role("alert")).to_contain_text("Wrong key.")
            await page.get_by_role("link", name="View run").last.click()
            await expect(page.locator(".timeline .wrong").first).to_contain_text("Wrong key.")


async def test_a_reply_that_broke_off_gives_way_to_the_fallback_s(browser):
    replies = [["Adding.", call("add", a=1, b=2)], cut("It is thirty"), "It is 3."]
    with Script({"A": replies}):
        async with showing(browser, web_app(solo(add, fallback_models=["gpt-4.1"]))) as page:
            await say(page, "Add")
            await expect(answers(page)).to_have_text(["Adding.", "It is 3."])


async def test_a_card_shows_the_characters_that_would_reorder_or_hide_its_text(browser):
    @function_tool(needs_approval=True)
    def pay(account: str) -> str:
        return "Paid."

    with Script({"A": [call("pay", account="12\u202e34\u200b\x1b\né")]}):
        async with showing(browser, web_app(solo(pay))) as page:
            await say(page, "Pay")
            await expect(page.locator(".approval dd")).to_have_text(r"12\u202e34\u200b\u001b é")


@pytest.mark.parametrize("verdict", ["Approve", "Reject"])
async def test_a_call_is_decided_on_its_card(browser, verdict):
    desk = Desk()
    with Script(REFUND):
        async with showing(browser, web_app(desk.agency)) as page:
            await say(page, "Refund")
            await expect(page.locator(".approval p")).to_have_text("Billing wants to run refund")
            await expect(page.locator(".approval dl")).to_have_text("order7")
            if verdict == "Reject":
                await page.reload()
                await page.get_by_label("Reason").fill("Too late.")
            await button(page, verdict).click()
            outcome = {"Approve": "Refunded 7.", "Reject": "Too late."}[verdict]
            await expect(answers(page)).to_contain_text([outcome])
            await expect(page.locator(".approval")).to_have_count(0)
            await expect(page.locator(".delegate")).to_have_count(1)
    assert desk.refunded == [7] * (verdict == "Approve")


async def test_a_customer_waits_while_an_operator_decides_and_reads_the_run(browser):
    def customer(who: str = Cookie("ann")):
        return who == "ann" and who

    def staff(who: str = Cookie("")):
        return who == "maria" and who

    desk = Desk()
    app = web_app(desk.agency, user_dependency=customer, operator_dependency=staff)
    with Script(REFUND):
        async with showing(browser, app, "#runs") as ann, visiting(browser, ann.url) as maria:
            await say(ann, "Refund it")
            await expect(ann.locator(".approval")).to_contain_text("A member of staff")
            await expect(ann.locator("body")).not_to_contain_text(re.compile("Runs|Graph|order"))

            await maria.evaluate("document.cookie = 'who=maria'")
            await maria.reload()
            await expect(maria.locator(".approval")).to_contain_text("For ann")
            await button(maria, "Approve").click()
            await expect(answers(ann)).to_have_text(["Refunded 7."])

            await expect(maria.locator(".bars .grow")).to_have_text(["Triage", "Billing"])
            await expect(maria.locator(".columns li").last).to_have_attribute(
                "title", re.compile(r"\$0\.0+[1-9]")
            )
            await maria.get_by_role("link", name="Refund it").click()
            steps = "Triage M Billing M Approved refund M M"
            await expect(maria.locator(".timeline strong")).to_have_text(
                steps.replace("M", DEFAULT_MODEL).split()
            )
            await expect(maria.locator(".timeline .decision")).to_contain_text("by maria")
            figures = re.compile(r"\d m?s\d+\$0\.0")
            await expect(maria.locator(".timeline .model").first).to_contain_text(figures)


async def test_run_that_waited_finishes_in_its_own_turn_after_later_messages(browser):
    desk = Desk()
    replies = {"Triage": [delegate("Billing", "Refund 7"), "Welcome.", "Sorry, no."]}
    replies["Billing"] = [call("refund", order=7), "It was rejected."]
    with Script(replies):
        async with showing(browser, web_app(desk.agency, user_dependency=lambda: "ann")) as page:
            await say(page, "Refund it")
            await expect(page.locator(".approval")).to_be_visible()
            await say(page, "Thanks")
            await expect(answers(page)).to_have_text(["Welcome."])
            await page.reload()
            await expect(page.locator(".turn").first.locator(".approval")).to_be_visible()
            [approval] = await desk.agency.approvals()
            await desk.agency.resume(approval.run_id, reject=[approval.call_id])
            await expect(answers(page)).to_have_text(["Sorry, no.", "Welcome."])
            await page.locator(".delegate > .summary").click()
            await expect(page.locator(".step .badge")).to_have_text(["rejected"])


async def test_failed_call_and_stopped_answer_are_marked_after_reload_too(browser):
    def divide() -> float:
        return 1 / 0

    with PausingScript({"A": [call("divide"), "First this. Then that."]}):
        async with showing(browser, web_app(solo(divide))) as page:
            await say(page, "Hi")
            await expect(answers(page)).to_have_text(["First this."])
            await button(page, "Stop").click()
            for _ in range(2):
                await expect(page.locator(".answer .badge")).to_have_text(["failed", "incomplete"])
                await expect(answers(page)).to_have_text(["First this."])
                await page.reload()
            await page.get_by_role("link", name="View run").click()
            await expect(page.locator(".timeline .badge")).to_have_text(["failed", "incomplete"])


async def test_message_sent_again_after_lost_response_runs_once(browser):
    async def drop_response(route):
        await route.fetch()
        await route.abort()

    with Script({"A": ["Hello."]}) as script:
        async with showing(browser, web_app(solo())) as page:
            await page.route("**/ag-ui", drop_response, times=1)
            await say(page, "Hi")
            await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
            await button(page, "Send").click()
            await expect(answers(page)).to_have_text(["Hello."])
    assert script.asked("A") == ["Hi"]


async def test_usage_page_shows_known_cost_and_unpriced_calls(browser):
    agency = Agency(Agent(name="A"), Agent(name="B", model="unlisted-model"))
    with Script({"*": lambda request: "Hello."}):
        for name in "AB":
            await agency.get_response("Hi", recipient_agent=name)
    async with showing(browser, web_app(agency), "#runs") as page:
        await expect(page.locator(".figures")).to_contain_text(
            re.compile(r"Known cost\$0\.0+[1-9]")
        )
        await expect(page.get_by_text("Model calls with no known price: 1 (B).")).to_be_visible()
        await expect(page.locator(".columns li").last).to_have_attribute(
            "title", re.compile(r"\$0\.0+[1-9]")
        )


async def test_attachments_reach_the_model_and_a_refused_one_loses_nothing(browser):
    def file(name, content, kind="application/octet-stream"):
        return {"name": name, "mimeType": kind, "buffer": content}

    files = [file("a.png", PNG, "image/png"), file("b.pdf", b"%PDF-1.4"), file("c.csv", b"x;y")]
    with Script({"A": ["Read."]}) as script:
        async with showing(browser, web_app(solo())) as page:
            await page.locator("[type=file]").set_input_files([*files, file("d.zip", b"PK\3\4\0")])
            await say(page, "See these")
            await expect(page.get_by_role("alert")).to_contain_text("d.zip cannot be read")
            await expect(page.get_by_role("textbox")).to_have_value("See these")
            await button(page, "Remove d.zip").click()
            await button(page, "Send").click()
            await expect(answers(page)).to_have_text(["Read."])
            await page.reload()
            await expect(page.locator(".question > *")).to_have_text(
                ["a.png", "b.pdf", "c.csv", "See these"]
            )
    parts = script.requests[0].items[-1]["content"]
    assert [part["type"] for part in parts[2:5:2]] == ["input_image", "input_file"]
    assert parts[-1]["text"] == 'Attached file "c.csv":\nx;y'


async def test_markup_stays_text_and_no_image_is_fetched(browser, tmp_path):
    @function_tool
    def echo(text: str) -> str:
        return text

    agency = Agency(Agent(name=MARKUP, instructions=MARKUP, tools=[echo]), name=MARKUP)
    answer = f"{MARKUP}\n\nSo {MARKUP} ![cat](http://127.0.0.1:1/c.png) [go](javascript:alert(1))"
    with Script({"*": [call("echo", text=MARKUP), answer]}):
        async with showing(browser, web_app(agency)) as page:
            made = page.locator("b, img:not(.brand img), [href^=javascript]")
            file = {"name": "<b>.txt", "mimeType": "text/plain", "buffer": b"x"}
            await page.locator("[type=file]").set_input_files(file)
            await say(page, MARKUP)
            await expect(answers(page).locator("p")).to_have_text(
                [MARKUP, f"So {MARKUP} Image: cat go"]
            )
            await page.locator(".step .summary").click()
            await expect(page.locator(".step pre").last).to_have_text(MARKUP)
            await expect(made).to_have_count(0)
            for view, shown in (("Graph", ".node"), ("Runs", ".bars")):
                await visit(page, view)
                await expect(page.locator(shown)).to_contain_text(MARKUP)
                await expect(made).to_have_count(0)

    path = agency.visualize(tmp_path / "new" / "a.html", open_browser=False)
    async with visiting(browser, f"file://{path}") as page:
        await expect(page.locator(".node .grow > strong, .node code")).to_have_text(
            [MARKUP, "echo"]
        )
        await page.locator(".node").first.click()
        await expect(page.locator(".details pre")).to_have_text(MARKUP)
        assert (await page.title(), await page.locator("b, img").count()) == (MARKUP, 0)
        assert await page.evaluate("document.fonts.ready.then(f => [...f][0].status)") == "loaded"


async def test_the_graph_lights_the_member_at_work(browser):
    desk = Desk()
    members = [Agent(name="First"), desk.agency.agents["Triage"], Agent(name="Last")]
    with Script({"First": ["1"], "Triage": [call("slow"), "2"], "Last": ["3"]}):
        async with showing(browser, web_app(SequentialWorkflow(members, name="Line"))) as page:
            await say(page, "Go")
            await expect(page.locator(".delegate")).to_have_count(2)
            await visit(page, "Graph")
            await expect(page.locator(".node[data-state=active] strong")).to_have_text(["Triage"])
            lit = page.locator(".edge[data-state=active]")
            await expect(lit).to_have_attribute("data-edge", "First->Triage")
            desk.go.set()
            await expect(page.locator(".node[data-state=done]")).to_have_count(4)

            await visit(page, "Chat")
            await page.reload()
            await button(page, "Show steps").click()
            names = page.locator(".delegate > .summary strong")
            await expect(names).to_have_text(["First", "Triage", "Last"])


async def test_a_mounted_app_sends_to_the_chosen_entry_point_and_shows_its_plan(browser):
    step = {"step_id": "1", "description": "Boil water", "dependencies": []}
    lines = [
        call("create_plan", task_description="Tea", steps=[step]),
        call("subtask_done", task_id="1", summary="Boiled", success=True),
    ]
    inner = web_app(Agency(Agent(name="A"), Agent(name="B", max_loops="auto")))
    outer = FastAPI(lifespan=inner.lifespan)
    outer.mount("/desk", inner)
    with Script({"B": lambda request: lines.pop(0) if lines else "Tea"}):
        async with showing(browser, outer, "desk") as page:
            await page.get_by_label("Recipient").select_option("B")
            await say(page, "Tea, please")
            await expect(page.locator(".receipt")).to_be_visible()
            await page.get_by_role("button", name="Plan 1 of 1 steps done").click()
            await expect(page.locator(".step .body")).to_have_text("Boil watercompleted")


async def test_a_long_thread_opens_at_its_end_and_grows_upwards(browser):
    agency = solo()
    said = [{"role": ("user", "assistant")[n % 2], "content": f"m{n}"} for n in range(2000)]
    await agency.thread("long", "local").import_messages([each | {"agent": "A"} for each in said])
    async with showing(browser, web_app(agency), "#chat=long") as page:
        await expect(page.get_by_text("m1999")).to_be_in_viewport()
        await expect(page.locator(".turn")).to_have_count(20)
        await page.get_by_text("m1960").scroll_into_view_if_needed()
        await expect(page.locator(".turn")).to_have_count(40)
        await expect(page.get_by_text("m1960")).to_be_in_viewport()


async def test_a_phone_with_a_token_and_only_a_keyboard(browser, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "right")
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    with Script({"A": [f"```\n{'wide ' * 99}\n```\n{'w' * 300}"]}):
        async with showing(browser, web_app(solo()), **phone) as page:
            for token, shown in (("wrong", "not accepted"), ("right", "How can A help?")):
                await page.get_by_label("Access token").fill(token)
                await page.keyboard.press("Enter")
                await expect(page.get_by_text(shown)).to_be_visible()
            await page.keyboard.type("Hi\n")
            await expect(page.locator(".receipt")).to_be_visible()
            wider = "(each) => each.scrollWidth > each.clientWidth"
            assert not await page.locator(".transcript").evaluate(wider)

            await button(page, "Menu").press("Enter")
            await expect(page.get_by_role("link", name="Chat", exact=True)).to_be_focused()
            await expect(page.locator("body")).to_have_css("background-color", "rgb(20, 20, 23)")
            for key in ("Shift+Tab", "Enter", "Tab", "Tab", "Tab", "Enter"):
                await page.keyboard.press(key)
            await expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
            await expect(page.get_by_role("link", name="Hi", exact=True)).to_have_count(1)
            await expect(page.locator(".runs")).to_be_visible()
            assert not await page.locator(".page").evaluate(wider)


async def test_a_voice_call_carries_the_microphone_and_plays_the_reply(browser):
    async with VoiceProvider() as provider:
        connection = {"url": provider.url, "api_key": "none"}
        app = RealtimeDemoLauncher.start(solo(add), provider_options=connection, return_app=True)
        async with showing(browser, app) as page:
            await button(page, "Start a call").click()
            far, heard = await provider.session(), b""
            while not any(heard):
                heard = base64.b64decode((await far.next("input_audio_buffer.append"))["audio"])
            assert len(heard) == 24_000 * 2 // 25

            done = "conversation.item.input_audio_transcription.completed"
            usage = {"type": "duration", "seconds": 1}
            await far.emit(done, item_id="u", content_index=0, transcript="Add", usage=usage)
            assert json.loads(await far.call("add", a=1, b=2)) == 3
            await far.speak(heard * 750, MARKUP)
            await expect(page.get_by_role("status")).to_have_text("Speaking")
            await expect(page.locator(".line > :last-child")).to_have_text(
                ["Add", "A runs add", MARKUP]
            )
            at = {"item_id": "u2", "audio_start_ms": 0}
            await far.emit("input_audio_buffer.speech_started", **at)
            await expect(page.get_by_role("status")).to_have_text("Listening")
            await button(page, "End call").click()
            await far.closing()


async def test_a_voice_call_asks_for_the_token_and_says_why_it_failed(browser, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", token := "a/b= (c)%41,")
    async with showing(browser, RealtimeDemoLauncher.start(solo(), return_app=True)) as page:
        await button(page, "Start a call").click()
        await page.get_by_label("Access token").fill(token)
        await button(page, "Continue").click()
        await expect(page.get_by_role("alert")).to_contain_text("Set OPENAI_API_KEY")
