"""Boards: their profiles and what a model costs on them."""
