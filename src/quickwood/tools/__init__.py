"""Checking, timing, inspecting and tuning a model. Each is a function that returns a report."""
