"""What declares, plans and runs stages, and what they give back."""
