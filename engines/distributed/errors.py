"""The error of a rank that is not itself at fault."""


class PeerLost(RuntimeError):
    """A collective failed because of another rank, or the network."""
