"""Prediction: layouts of the one model that agree to the last bit."""
