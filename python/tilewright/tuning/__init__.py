"""Searches the free choices of schedules by measuring, and keeps what it finds. See docs/tuning.md."""
