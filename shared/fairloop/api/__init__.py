"""The classes that users call: `Campaign`, `Client` and `Monitor`."""
