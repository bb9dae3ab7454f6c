"""Data sets whose labels are in a spreadsheet."""
