"""Calls a module through the kit's own dispatch, under a fake host that keeps what it did."""

from .activity import Activity
from .clock import Clock
from .module import TestModule
from .provider import Provider, Reply, SentRequest

__all__ = ["Activity", "Clock", "Provider", "Reply", "SentRequest", "TestModule"]
