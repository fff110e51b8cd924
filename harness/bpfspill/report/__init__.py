"""Renders results as a terminal table, JSON, Markdown or HTML."""
