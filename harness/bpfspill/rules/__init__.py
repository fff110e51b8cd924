"""Compares the model's smaller decisions with a real compile of any program."""

from bpfspill.rules.check import RuleCheck, check_rules
from bpfspill.rules.refusals import Refusal

__all__ = ["Refusal", "RuleCheck", "check_rules"]
