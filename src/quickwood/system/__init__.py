"""What the product asks of the operating system."""
