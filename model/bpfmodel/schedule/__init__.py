"""From a selected DAG to the machine code that leaves instruction selection."""

from bpfmodel.schedule.blame import Blame
from bpfmodel.schedule.driver import schedule_function
from bpfmodel.schedule.insight import Pick, Reordering, blame_pressure, explain_schedule, reordering
from bpfmodel.schedule.rules import Rules, rules_of

__all__ = [
    "Blame",
    "Pick",
    "Reordering",
    "Rules",
    "blame_pressure",
    "explain_schedule",
    "reordering",
    "rules_of",
    "schedule_function",
]
