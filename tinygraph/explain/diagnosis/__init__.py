"""Questions about a gradient: is it right, why is it zero or NaN, and what does it cost?"""
