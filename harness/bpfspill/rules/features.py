"""Compares each CPU's features and legal types with the instructions that were selected."""

from bpfmodel.mir import Function
from bpfmodel.profile import Profile
from bpfmodel.rules.target import SUBREGISTERS, feature_of, features
from bpfspill.rules.comparison import Comparison


def features_used(function: Function) -> set[str]:
    opcodes = {instr.opcode for block in function.blocks for instr in block.instrs}
    used = {feature for feature in map(feature_of, opcodes) if feature}
    return used | ({SUBREGISTERS} if "gpr32" in function.classes.values() else set())


def compare_features(function: Function, profile: Profile) -> Comparison:
    """A function needn't use a feature, but it can't use one that the CPU lacks."""
    beyond = ", ".join(sorted(features_used(function) - features(profile)))
    return Comparison("features", f"those that {profile.cpu} lacks", "none", beyond or "none")
