"""Watch a model in use: gaps, accuracy and drift by window, and alerts on real evidence."""
