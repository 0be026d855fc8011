"""What the services share: campaigns in Redis, table storage, leases, workers and backups."""
