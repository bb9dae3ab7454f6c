"""Fine-tuning the candidates that the search chooses."""
