"""This computer: its files, cores, memory and terminal."""
