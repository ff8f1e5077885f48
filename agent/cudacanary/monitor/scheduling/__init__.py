"""The state machine that decides when to scan and when to alert. It never reads a clock, a file or a process.

`step` in step.py takes the state, an event and the time, and returns the next state and the effects to carry out.
"""
