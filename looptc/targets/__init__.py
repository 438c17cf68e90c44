"""What a processor or a card is: vector widths, caches and limits."""
