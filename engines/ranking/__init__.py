"""The parts of a ranking model: boosted trees, GraphSAGE's input, sampling and blending."""
