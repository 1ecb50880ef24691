"""From a team's files to documents and chunks."""
