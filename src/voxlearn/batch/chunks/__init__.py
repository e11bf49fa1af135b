"""Jobs on images larger than memory, one box at a time."""
