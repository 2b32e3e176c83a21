"""Runs that outlive the process: submitting them, and the workers that execute them."""
