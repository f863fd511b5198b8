"""From a file to a DataFrame and its columns, whatever kind of data it holds."""
