"""Draws general programs as typed trees, and prints them as defined C that always terminates."""

from bpfspill.core.inputs.generator.options import ORDINARY, Feature, Options
from bpfspill.core.inputs.generator.programs import draw_program
from bpfspill.core.inputs.generator.source import c_source
from bpfspill.core.inputs.generator.tree import Program

__all__ = ["ORDINARY", "Feature", "Options", "Program", "c_source", "draw_program"]
