"""The manual: its samples run, and print what their comments say."""
