"""Everything that knows another library's games or wrappers by name."""
