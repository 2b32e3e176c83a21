"""Running a turn.

`turn` orders it on its thread, `invocation` has one agent answer one message, `sdk_loop` lends
that to the SDK's Runner, `model_step` makes each model call, and `ledger` records it all.
"""
