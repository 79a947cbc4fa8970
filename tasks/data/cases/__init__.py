"""One account's case: what `inspect` answers, and what the report links to."""

# The store's folder for the answers of `inspect`.
INSPECT = "inspect"
