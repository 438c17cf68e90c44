"""What both automatic schedulers find out about a nest."""
