"""From data to normal equations, a file per loss."""
