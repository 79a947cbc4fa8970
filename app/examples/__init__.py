"""Generated data to try graphmill on."""
