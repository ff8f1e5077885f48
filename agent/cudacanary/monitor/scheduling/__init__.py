"""When to scan and when to alert, as a state machine. Nothing here reads a clock, a file or a process.

`step` in step.py takes the state, an event and the time, and returns the next state and the effects to carry out.
"""
