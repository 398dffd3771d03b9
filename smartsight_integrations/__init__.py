"""Thin translations between the SmartSight engine and its interfaces."""
