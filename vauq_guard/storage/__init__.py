"""Files that survive a kill, and the hashes that they hold."""
