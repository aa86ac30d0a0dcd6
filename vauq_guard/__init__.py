"""Guardrail middleware for vision-language models. Only the names listed here are public."""

from vauq_guard.errors import (
    ClosedError,
    GuardError,
    InputError,
    ModelError,
    PolicyError,
    QueueFullError,
)
from vauq_guard.guard import Guard
from vauq_guard.images.attention import AttentionMap
from vauq_guard.policy.schema import Policy
from vauq_guard.runner.protocol import Attempt, ModelIdentity, Observation, Runner, TokenScores
from vauq_guard.types import (
    FieldScore,
    Request,
    Result,
    Score,
    SentenceScore,
    Step,
    Tool,
    ToolCall,
    Turn,
)

__all__ = [
    "Attempt",
    "AttentionMap",
    "ClosedError",
    "FieldScore",
    "Guard",
    "GuardError",
    "InputError",
    "ModelError",
    "ModelIdentity",
    "Observation",
    "Policy",
    "PolicyError",
    "QueueFullError",
    "Request",
    "Result",
    "Runner",
    "Score",
    "SentenceScore",
    "Step",
    "TokenScores",
    "Tool",
    "ToolCall",
    "Turn",
]
