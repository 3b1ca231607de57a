"""Pictures of a derivation, and the page that steps through it."""
