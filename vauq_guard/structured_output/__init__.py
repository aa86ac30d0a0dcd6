"""Answers that are data: tool calls, and JSON that fits a schema. Pure, with no torch."""
