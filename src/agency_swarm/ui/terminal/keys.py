"""What each key does, beyond the usual line editing."""

from collections.abc import Callable

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, FilterOrBool
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from .screen import Screen


def key_bindings(
    screen: Screen, buffer: Buffer, escape: Callable[[], None], leave: Callable[[], None]
) -> KeyBindings:
    keys, menu = KeyBindings(), screen.menu
    in_menu = Condition(lambda: bool(menu.shown))
    empty = Condition(lambda: not buffer.text)

    def on(pressed: str, action: Callable[[], None], when: FilterOrBool = True) -> None:
        @keys.add(*pressed.split(), filter=when)
        def _(_: KeyPressEvent) -> None:
            action()

    def complete() -> None:
        screen.type(menu.shown[menu.index].text)
        menu.show([])

    def enter() -> None:
        if menu.shown:
            complete()
            if buffer.text.endswith(" "):
                return
        buffer.validate_and_handle()

    def recall(step: Callable[[], None]) -> None:
        step()
        # Or an earlier command would open the menu, which takes the arrow keys.
        menu.show([])

    on("enter", enter)
    on("escape enter", lambda: buffer.insert_text("\n"))
    on("tab", lambda: menu.show(screen.starters), empty)
    on("tab", complete, in_menu)
    on("up", lambda: recall(buffer.auto_up))
    on("down", lambda: recall(buffer.auto_down))
    on("up", lambda: menu.move(-1), in_menu)
    on("down", lambda: menu.move(1), in_menu)
    on("escape", escape)
    on("escape", lambda: menu.show([]), in_menu)
    on("c-c", leave)
    on("<sigint>", leave)
    on("c-d", leave, empty)
    return keys
