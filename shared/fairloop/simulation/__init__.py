"""Replay campaigns on a labeled table whose labels are mostly hidden."""

from fairloop.simulation.scenario import ADULT_SETTINGS, hide_labels, play

__all__ = ["ADULT_SETTINGS", "hide_labels", "play"]
