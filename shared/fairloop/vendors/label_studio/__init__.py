"""Label Studio over plain HTTP. Annotations are polled for; its webhooks only bring the next poll forward."""
