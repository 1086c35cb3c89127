"""The one decoding loop, its text, and the one HTTP client."""
