"""The passes that both automatic schedulers use."""
