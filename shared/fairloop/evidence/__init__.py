"""What a sample shows about a model: samples, the label model, estimates and the verdict."""
