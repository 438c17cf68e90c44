"""What every stage needs, and that is not particular to any."""
