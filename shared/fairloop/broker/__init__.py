"""How every process reaches Redis: the connection, and the Celery app."""
