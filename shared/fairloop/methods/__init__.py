"""Other kinds of fairness: cold-start recommendation, robust classes and federated forgetting."""
