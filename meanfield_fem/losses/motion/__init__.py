"""The least-squares loss of trajectories, which for an SDE is its likelihood."""
