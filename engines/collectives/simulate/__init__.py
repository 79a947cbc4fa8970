"""Collectives as schedules of transfers, timed by a flow-level simulator on a fixed topology."""
