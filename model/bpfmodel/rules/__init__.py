"""The backend's smaller decisions: features, loads, addresses and what it refuses."""
