"""Replays real, dated tables span by span with default settings, and puts faults into copies."""
