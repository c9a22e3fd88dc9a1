"""The devices. Each takes ops on values and gives values back; `registry` opens them by name."""
