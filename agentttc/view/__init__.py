"""The viewer: a selection log as one HTML page, and as a summary for the terminal."""
