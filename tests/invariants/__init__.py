"""A state machine that checks the runtime's invariants with its features in combination.

`machine` has the rules and `oracle` the invariants. `driver` executes a rule against `system`,
through `clients`. `plans` says what the fake `provider` replies, and the provider and the tools in
`definitions` write what they observe to `history`.
"""
