"""Draws general programs as typed trees, prints them as defined C, and says what they must do."""

from bpfspill.core.inputs.generator.evaluation import evaluate
from bpfspill.core.inputs.generator.inputs import Inputs, Outcome, draw_inputs
from bpfspill.core.inputs.generator.options import (
    ORDINARY,
    Feature,
    Options,
    draw_features,
    supported_features,
)
from bpfspill.core.inputs.generator.programs import draw_program
from bpfspill.core.inputs.generator.source import c_source
from bpfspill.core.inputs.generator.tree import Program

__all__ = [
    "ORDINARY",
    "Feature",
    "Inputs",
    "Options",
    "Outcome",
    "Program",
    "c_source",
    "draw_features",
    "draw_inputs",
    "draw_program",
    "evaluate",
    "supported_features",
]
