"""What every tool shares in running: its outputs, their records, resuming, and clusters."""
