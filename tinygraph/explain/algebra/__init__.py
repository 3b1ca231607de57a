"""Tidying a formula as a person would. It is only shown, and never changes what is computed."""
