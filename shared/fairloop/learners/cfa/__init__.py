"""Class-wise calibrated fair adversarial training (CFA). Every module but `learner` and `settings` imports PyTorch."""
