"""The deep association net: its model, its training episodes and its export."""
