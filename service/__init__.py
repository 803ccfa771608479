"""The BentoML service. It never imports torch."""
