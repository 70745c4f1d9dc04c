"""What a trained model is."""
