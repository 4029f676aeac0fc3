"""Checking, timing, inspecting and tuning a model: what the commands do, as functions."""
