"""What is particular to each kind of picture file."""
