"""The structural causal model: its noise, equations, roles and graph."""
